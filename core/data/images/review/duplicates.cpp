#include "data/images/review/duplicates.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace halftune {
namespace {

// Copies differ in up to 12, and other photos in 30 or more.
constexpr std::size_t most_differing_bits = 20;
constexpr std::size_t most_candidates = 4;

// The images that are no duplicates, as far as they have been met.
class Originals {
 public:
  void add(std::size_t index, const Miniature& image) {
    indices_.push_back(index);
    hashes_.push_back(edge_hash(image, false));
  }

  // The closest first.
  std::vector<std::size_t> near(const Miniature& image) const {
    const EdgeHash plain = edge_hash(image, false);
    const EdgeHash mirrored = edge_hash(image, true);
    std::vector<std::pair<std::size_t, std::size_t>> close;
    for (std::size_t place = 0; place < hashes_.size(); ++place) {
      const std::size_t bits =
          std::min((hashes_[place] ^ plain).count(), (hashes_[place] ^ mirrored).count());
      if (bits <= most_differing_bits) close.emplace_back(bits, indices_[place]);
    }
    std::vector<std::size_t> found(std::min(close.size(), most_candidates));
    std::ranges::partial_sort(close, close.begin() + std::ssize(found));
    for (std::size_t place = 0; place < found.size(); ++place) found[place] = close[place].second;
    return found;
  }

 private:
  std::vector<std::size_t> indices_;
  std::vector<EdgeHash> hashes_;
};

}  // namespace

std::vector<std::optional<std::size_t>> near_duplicates(
    const std::vector<ImageDigest>& images,
    const std::vector<std::pair<std::size_t, std::size_t>>& look_alikes, const std::stop_token& stop) {
  std::vector<std::set<std::size_t>> alike(images.size());
  for (const auto& [one, other] : look_alikes) {
    alike.at(one).insert(other);
    alike.at(other).insert(one);
  }
  std::vector<std::size_t> order(images.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    return std::pair(images[index].blurred(), -images[index].size.width * images[index].size.height);
  });

  std::vector<std::optional<std::size_t>> original_of(images.size());
  std::vector<bool> is_met(images.size());
  Originals originals;
  const auto find_original = [&](std::size_t index) -> std::optional<std::size_t> {
    const Miniature& image = images[index].miniature;
    for (const std::size_t other : originals.near(image)) {
      if (uncropped_correlation(image, images[other].miniature) >= duplicate_correlation) return other;
    }
    for (const std::size_t other : alike[index]) {
      if (is_met[other] && aligned_correlation(image, images[other].miniature) >= duplicate_correlation)
        return original_of[other].value_or(other);
    }
    return std::nullopt;
  };
  for (const std::size_t index : order) {
    if (stop.stop_requested()) throw Interrupted();
    if (images[index].miniature.grey.empty()) continue;
    original_of[index] = find_original(index);
    if (!original_of[index]) originals.add(index, images[index].miniature);
    is_met[index] = true;
  }
  return original_of;
}

}  // namespace halftune
