#include "tasks/diffusion/examples.h"

#include "base/error.h"
#include "base/hash.h"
#include "data/buckets.h"
#include "run/output_folder.h"
#include "text/clip_tokenizer.h"

namespace halftune {

Examples::Examples(const Settings& settings, const DiffusionModel& model, const std::stop_token& stop)
    : resolution_(settings.train.resolution.value_or(model.resolution)) {
  const ClipTokenizer tokenizer;
  const std::vector<Size> buckets = training_buckets(resolution_, settings.train.buckets);
  for (const DatasetSettings& dataset : settings.datasets) {
    const PictureSet set = scan_pictures({dataset.path, dataset.trigger, buckets, dataset.exclude}, stop);
    warnings_.insert(warnings_.end(), set.warnings.begin(), set.warnings.end());
    for (const Picture& picture : set.pictures) {
      if (is_preview(picture.path, settings.output.dir)) continue;
      pictures_.push_back({picture, tokenizer.encode(picture.caption)});
    }
  }
  if (pictures_.empty()) {
    throw InputError("dataset.path holds only a run's previews. Name a folder of pictures.");
  }

  std::map<std::pair<Size, std::int64_t>, std::int64_t> group_numbers;
  std::vector<std::int64_t> groups;
  for (std::size_t index = 0; index < pictures_.size(); ++index) {
    const CaptionedPicture& picture = pictures_[index];
    const std::int64_t group =
        group_numbers.try_emplace({picture.bucket, piece_count(picture.tokens)}, group_numbers.size())
            .first->second;
    groups.insert(groups.end(), picture.repeats, group);
    picture_of_example_.insert(picture_of_example_.end(), picture.repeats, index);
  }
  batches_.emplace(groups, settings.train.batch_size, settings.train.accumulation, settings.train.seed);
}

std::string Examples::fingerprint() const {
  Hasher hasher;
  for (const CaptionedPicture& picture : pictures_) {
    hasher.add(picture.content_hash).add(picture.caption);
    hasher.add(concat(picture.bucket.width, " ", picture.bucket.height, " ", picture.repeats));
  }
  return hasher.hex();
}

}  // namespace halftune
