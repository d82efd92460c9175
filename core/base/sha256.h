#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

struct evp_md_ctx_st;

namespace halftune {

// A digest of bytes that come piece by piece. SHA-1 is for git's names of files.
class Digest {
 public:
  enum class Kind { sha1, sha256 };

  explicit Digest(Kind kind);
  void add(Bytes piece);

  // In lower case.
  std::string hex() &&;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Lower-case hex digest of the pieces, joined.
std::string sha256(const std::vector<Bytes>& pieces);

}  // namespace halftune
