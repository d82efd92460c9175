#pragma once

#include <functional>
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

  // `done_with` gets each part of a long piece once it has been read.
  Hasher& add(Bytes piece, const std::function<void(Bytes)>& done_with = {});
  Hasher& add(std::string_view piece) { return add(bytes_of(piece)); }
  std::string hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace halftune
