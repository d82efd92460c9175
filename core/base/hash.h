#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

// XXH3-128 for cache keys, fingerprints and checksums. Piece boundaries count: ("ab", "c") is not ("a",
// "bc").
class Hasher {
 public:
  Hasher();
  ~Hasher();

  Hasher& add(Bytes piece);
  Hasher& add(std::string_view piece) { return add(bytes_of(piece)); }
  std::string hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace halftune
