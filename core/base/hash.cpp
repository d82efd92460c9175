#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <iomanip>

#include "base/strings.h"

namespace halftune {

struct Hasher::State {
  XXH3_state_t xxh;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->xxh); }

Hasher::~Hasher() = default;

Hasher& Hasher::add(Bytes piece) {
  const std::uint64_t size = piece.size();
  XXH3_128bits_update(&state_->xxh, &size, sizeof size);
  XXH3_128bits_update(&state_->xxh, piece.data(), piece.size());
  return *this;
}

std::string Hasher::hex() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(&state_->xxh);
  return concat(std::hex, std::setfill('0'), std::setw(16), digest.high64, std::setw(16), digest.low64);
}

}  // namespace halftune
