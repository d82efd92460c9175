#include "data/augmentation.h"

#include <algorithm>

#include "base/seeds.h"
#include "base/strings.h"
#include "data/captions.h"
#include "data/tags.h"

namespace halftune {

std::string varied_caption(const std::string& caption, const std::string& trigger,
                           const CaptionVariation& variation, std::uint64_t seed) {
  Random random(seed);
  if (random.chance(variation.caption_dropout)) return "";
  if (!variation.changes_tags()) return with_trigger(caption, trigger);
  std::vector<std::string> tags = tags_of(caption);
  const auto first_loose = tags.begin() + std::min(variation.kept, std::ssize(tags));
  std::vector<std::string> loose(first_loose, tags.end());
  tags.erase(first_loose, tags.end());
  if (variation.shuffle) random.shuffle(loose);
  for (const std::string& tag : loose) {
    if (!random.chance(variation.tag_dropout)) tags.push_back(tag);
  }
  return with_trigger(join(tags, ", "), trigger);
}

Crop random_crop(Size picture, Size bucket, std::uint64_t seed) {
  Random random(seed);
  const auto up_to = [&](std::int64_t slack) {
    return static_cast<std::int64_t>(random.below(static_cast<std::uint64_t>(slack) + 1));
  };
  const Size scaled = central_crop(picture, bucket).scaled;
  return {scaled, up_to(scaled.width - bucket.width), up_to(scaled.height - bucket.height)};
}

}  // namespace halftune
