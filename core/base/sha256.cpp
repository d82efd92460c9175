#include "base/sha256.h"

#include <openssl/evp.h>

#include <array>
#include <iomanip>
#include <span>
#include <utility>

#include "base/error.h"

namespace halftune {
namespace {

void require_digest(bool good) {
  if (!good) throw RunError("OpenSSL could not compute a digest.");
}

}  // namespace

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* algorithm = kind == Kind::sha1 ? EVP_sha1() : EVP_sha256();
  require_digest(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
}

void Digest::add(Bytes piece) {
  require_digest(EVP_DigestUpdate(context_.get(), piece.data(), piece.size()) == 1);
}

std::string Digest::hex() && {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  require_digest(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string text;
  for (const int byte : std::span(digest).first(size))
    text += concat(std::hex, std::setfill('0'), std::setw(2), byte);
  return text;
}

std::string sha256(const std::vector<Bytes>& pieces) {
  Digest digest(Digest::Kind::sha256);
  for (const Bytes piece : pieces) digest.add(piece);
  return std::move(digest).hex();
}

}  // namespace halftune
