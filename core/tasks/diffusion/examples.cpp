#include "tasks/diffusion/examples.h"

#include "base/error.h"
#include "base/hash.h"
#include "data/buckets.h"
#include "text/clip_tokenizer.h"

namespace halftune {
namespace {

std::vector<Size> buckets_for(std::int64_t resolution, bool varied) {
  if (!varied) return {{resolution, resolution}};
  // Steps of 64 would leave a small model no choice of shape.
  const std::int64_t step = resolution >= 256 ? 64 : 16;
  return make_buckets(resolution, std::clamp<std::int64_t>(resolution / 2, step, 256), 2 * resolution, step);
}

// An output folder may lie inside a dataset, and a run must not train on its own pictures or an earlier
// run's.
bool is_preview(const fs::path& picture, const OutputSettings& output) {
  const fs::path run = picture.parent_path().parent_path();
  std::error_code absent;
  return picture.parent_path().filename() == "previews" &&
         (fs::equivalent(run, output.dir, absent) || fs::is_directory(run / "checkpoints", absent));
}

}  // namespace

Examples::Examples(const Settings& settings, const DiffusionModel& model)
    : resolution_(settings.train.resolution.value_or(model.resolution)) {
  const ClipTokenizer tokenizer;
  const std::vector<Size> buckets = buckets_for(resolution_, settings.train.buckets);
  for (const DatasetSettings& dataset : settings.datasets) {
    const PictureSet set = scan_pictures(dataset.path, dataset.trigger, buckets);
    warnings_.insert(warnings_.end(), set.warnings.begin(), set.warnings.end());
    for (const Picture& picture : set.pictures) {
      if (is_preview(picture.path, settings.output)) continue;
      pictures_.push_back(
          {picture, tokenizer.encode(picture.caption), Hasher().add(MappedFile(picture.path).bytes()).hex()});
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
