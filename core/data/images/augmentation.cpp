#include "data/images/augmentation.h"

#include <algorithm>

#include "base/seeds.h"
#include "base/strings.h"
#include "data/images/caption_marks.h"
#include "data/images/captions.h"
#include "data/images/tags.h"

namespace halftune {
namespace {

struct TagGroups {
  std::vector<std::string> first;
  std::vector<std::string> loose;
  std::vector<std::string> last;
};

// A caption's own marks override `kept`.
TagGroups tag_groups(std::string_view caption, std::int64_t kept) {
  const std::size_t first_mark = caption.find(fixed_tags_mark);
  if (first_mark == std::string_view::npos) {
    const std::vector<std::string> tags = tags_of(caption);
    const auto first_loose = tags.begin() + std::min(kept, std::ssize(tags));
    return {.first = {tags.begin(), first_loose}, .loose = {first_loose, tags.end()}};
  }
  const std::string_view rest = caption.substr(first_mark + fixed_tags_mark.size());
  const std::size_t second_mark = rest.find(fixed_tags_mark);
  return {tags_of(caption.substr(0, first_mark)), tags_of(rest.substr(0, second_mark)),
          tags_of(second_mark == std::string_view::npos ? ""
                                                        : rest.substr(second_mark + fixed_tags_mark.size()))};
}

}  // namespace

std::string varied_caption(const std::string& caption, const std::string& trigger,
                           const CaptionVariation& variation, std::uint64_t seed) {
  Random random(seed);
  if (random.chance(variation.caption_dropout)) return "";
  const std::string text = filled_caption(caption, trigger, &random);
  if (!variation.changes_tags()) return with_trigger(without_separators(text), trigger);
  auto [tags, loose, last] = tag_groups(text, variation.kept);
  if (variation.shuffle) random.shuffle(loose);
  for (const std::string& tag : loose) {
    if (!random.chance(variation.tag_dropout)) tags.push_back(tag);
  }
  tags.insert(tags.end(), last.begin(), last.end());
  return with_trigger(without_separators(join(tags, ", ")), trigger);
}

Crop random_crop(Size image, Size bucket, std::uint64_t seed) {
  Random random(seed);
  const auto up_to = [&](std::int64_t slack) {
    return static_cast<std::int64_t>(random.below(static_cast<std::uint64_t>(slack) + 1));
  };
  const Size scaled = central_crop(image, bucket).scaled;
  return {scaled, up_to(scaled.width - bucket.width), up_to(scaled.height - bucket.height)};
}

}  // namespace halftune
