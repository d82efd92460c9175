#include "base/sha256.h"

#include <openssl/evp.h>

#include <array>
#include <iomanip>
#include <memory>

#include "base/error.h"

namespace halftune {

std::string sha256(const std::vector<Bytes>& pieces) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool good = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  for (const Bytes piece : pieces) good = good && EVP_DigestUpdate(context.get(), piece.data(), piece.size());
  std::array<unsigned char, 32> digest{};
  if (!good || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
    throw RunError("OpenSSL could not compute a SHA-256 digest.");
  }
  std::string hex;
  for (const int byte : digest) hex += concat(std::hex, std::setfill('0'), std::setw(2), byte);
  return hex;
}

}  // namespace halftune
