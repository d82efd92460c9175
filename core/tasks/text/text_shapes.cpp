#include "tasks/text/text_shapes.h"

#include <algorithm>

namespace halftune {
namespace {

constexpr std::size_t most_text_shapes = 8;

// In quarters of a token's work. A target's product with the vocabulary costs about one.
std::int64_t work_of(std::int64_t tokens, std::int64_t targets) {
  return 4 * TextShape::rounded(tokens) + TextShape::rounded(targets);
}

// For each count of the batches from `first` on, their work in one shape.
template <typename Iterator>
std::vector<std::int64_t> running_work(Iterator first, const Iterator& last) {
  std::vector<std::int64_t> work = {0};
  for (TextShape most; first != last; ++first) {
    most = {std::max(most.tokens, first->tokens), std::max(most.targets, first->targets)};
    work.push_back(std::ssize(work) * work_of(most.tokens, most.targets));
  }
  return work;
}

// Of a group of batches in two, by one of their sizes.
struct ShapeSplit {
  std::int64_t saving = 0;
  std::size_t group = 0;
  std::int64_t TextShape::* size = nullptr;
  std::int64_t from = 0;  // the least of the larger ones
};

void improve(ShapeSplit& best, std::span<TextShape> batches, std::size_t group) {
  for (const auto size : {&TextShape::tokens, &TextShape::targets}) {
    std::ranges::sort(batches, {}, size);
    const std::vector<std::int64_t> smaller = running_work(batches.begin(), batches.end());
    const std::vector<std::int64_t> larger = running_work(batches.rbegin(), batches.rend());
    for (std::size_t cut = 1; cut < batches.size(); ++cut) {
      const std::int64_t saving = smaller.back() - smaller[cut] - larger[batches.size() - cut];
      if (batches[cut - 1].*size < batches[cut].*size && saving > best.saving)
        best = {saving, group, size, batches[cut].*size};
    }
  }
}

}  // namespace

TextShape covering_shape(std::span<const TextShape> batches) {
  TextShape shape;
  for (const TextShape& batch : batches) {
    shape = {std::max(shape.tokens, TextShape::rounded(batch.tokens)),
             std::max(shape.targets, TextShape::rounded(batch.targets)), std::max(shape.texts, batch.texts)};
  }
  for (const TextShape& batch : batches)
    shape.longest = std::max({shape.longest, batch.longest, shape.tokens - batch.tokens});
  return shape;
}

std::vector<TextShape> common_shapes(std::vector<TextShape> batches) {
  if (batches.empty()) return {};
  std::int64_t work = 0;
  for (const TextShape& batch : batches) work += work_of(batch.tokens, batch.targets);
  // Checking and capturing a graph takes about as long as ten steps, and a saving of 2% is not felt.
  const std::int64_t least_saving = std::max(10 * work / std::ssize(batches), work / 50);
  std::vector<std::span<TextShape>> groups = {batches};
  while (groups.size() < most_text_shapes) {
    ShapeSplit best{least_saving};
    for (std::size_t group = 0; group < groups.size(); ++group) improve(best, groups[group], group);
    if (best.size == nullptr) break;
    const std::span<TextShape> whole = groups[best.group];
    const auto larger =
        std::ranges::partition(whole, [&](const TextShape& batch) { return batch.*best.size < best.from; });
    groups[best.group] = whole.first(whole.size() - larger.size());
    groups.push_back(whole.last(larger.size()));
  }
  std::vector<TextShape> shapes(groups.size());
  std::ranges::transform(groups, shapes.begin(), covering_shape);
  return shapes;
}

std::optional<TextShape> cheapest_shape(const std::vector<TextShape>& shapes, const TextShape& batch) {
  std::optional<TextShape> best;
  for (const TextShape& shape : shapes) {
    const bool holds = batch.tokens <= shape.tokens && batch.targets <= shape.targets &&
                       batch.texts <= shape.texts &&
                       std::max(batch.longest, shape.tokens - batch.tokens) <= shape.longest;
    if (holds && (!best || work_of(shape.tokens, shape.targets) < work_of(best->tokens, best->targets)))
      best = shape;
  }
  return best;
}

}  // namespace halftune
