#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <iomanip>

#include "base/strings.h"

namespace halftune {

struct Hasher::State {
  XXH3_state_t xxh;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->xxh); }

Hasher::~Hasher() = default;

Hasher& Hasher::add(Bytes piece, const std::function<void(Bytes)>& done_with) {
  constexpr std::size_t longest_part = 16 << 20;
  const std::uint64_t size = piece.size();
  XXH3_128bits_update(&state_->xxh, &size, sizeof size);
  for (std::size_t start = 0; start < size; start += longest_part) {
    const Bytes part = piece.subspan(start, std::min(longest_part, size - start));
    XXH3_128bits_update(&state_->xxh, part.data(), part.size());
    if (done_with) done_with(part);
  }
  return *this;
}

std::string Hasher::hex() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(&state_->xxh);
  return concat(std::hex, std::setfill('0'), std::setw(16), digest.high64, std::setw(16), digest.low64);
}

}  // namespace halftune
