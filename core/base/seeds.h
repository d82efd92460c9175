#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

// All randomness derives from (seed, purpose, position), so a resume needs only the step. The arithmetic is
// fixed here rather than taken from <random>, whose distributions differ between standard libraries.
namespace halftune {

// Stored runs depend on these numbers.
enum class Purpose : std::uint64_t {
  order = 1,
  timestep = 2,
  noise = 3,
  latent = 4,
  adapter = 5,
  caption = 6,
  flip = 7,
  crop = 8,
  noise_offset = 9,
  dropout = 10,
  packing = 11,
  prior = 12,
};

// SplitMix64.
class Random {
 public:
  explicit constexpr Random(std::uint64_t seed) : state_(seed) {}

  constexpr std::uint64_t next() {
    std::uint64_t value = state_ += 0x9e3779b97f4a7c15ULL;
    value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ (value >> 27U)) * 0x94d049bb133111ebULL;
    return value ^ (value >> 31U);
  }

  constexpr std::uint64_t below(std::uint64_t limit) { return next() % limit; }

  // From 0 up to 1.
  constexpr double uniform() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

  constexpr bool chance(double probability) { return uniform() < probability; }

  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t state_;
};

constexpr std::uint64_t seed_of(std::string_view text) {
  std::uint64_t seed = 0;
  for (const char letter : text) seed = Random(seed ^ static_cast<unsigned char>(letter)).next();
  return seed;
}

constexpr std::uint64_t derive_seed(std::int64_t seed, Purpose purpose, std::int64_t position) {
  const std::uint64_t run = Random(static_cast<std::uint64_t>(seed)).next();
  const std::uint64_t stream = Random(run ^ static_cast<std::uint64_t>(purpose)).next();
  return Random(stream ^ static_cast<std::uint64_t>(position)).next();
}

}  // namespace halftune
