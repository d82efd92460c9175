#include "tasks/diffusion/examples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "data/buckets.h"
#include "run/output_folder.h"
#include "text/clip_tokenizer.h"

namespace halftune {

Examples::Examples(const Settings& settings, const DiffusionModel& model, const std::stop_token& stop)
    : resolution_(settings.train.resolution.value_or(model.resolution)) {
  const ClipTokenizer tokenizer;
  const auto is_own_preview = [&](const fs::path& path) { return is_preview(path, settings.output.dir); };
  std::set<std::string> given_warnings;
  for (std::size_t index = 0; index < settings.datasets.size(); ++index) {
    const DatasetSettings& dataset = settings.datasets[index];
    const auto buckets = training_buckets(dataset.resolution.value_or(resolution_), settings.train.buckets);
    PictureSet set = scan_pictures(
        {dataset.path, dataset.trigger, buckets, dataset.exclude, dataset.masks, is_own_preview}, stop);
    // A folder may be listed twice.
    for (const std::string& warning : set.warnings) {
      if (given_warnings.insert(warning).second) warnings_.push_back(warning);
    }
    for (Picture& picture : set.pictures) {
      picture.repeats = dataset.repeats.value_or(picture.repeats);
      pictures_.push_back({picture, tokenizer.encode(picture.caption), index});
    }
  }
  if (settings.validation.share > 0) hold_out(settings.validation.share);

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
  batches_.emplace(groups, settings.train.batch_size, settings.train.batches_per_step(), settings.train.seed);
}

// By content, so that no copy of a held-out picture trains, and runs of any seed are measured alike.
void Examples::hold_out(double share) {
  std::set<std::string> contents;
  for (const CaptionedPicture& picture : pictures_) contents.insert(picture.content_hash);
  if (contents.size() < 2) {
    throw InputError("validation.share would hold out the only picture. Add more, or set it to 0.");
  }
  const auto count = std::clamp<std::int64_t>(std::llround(share * static_cast<double>(contents.size())), 1,
                                              std::ssize(contents) - 1);
  const std::string& first_trained = *std::next(contents.begin(), count);
  const auto held = std::ranges::stable_partition(
      pictures_, [&](const CaptionedPicture& picture) { return picture.content_hash >= first_trained; });
  held_out_.assign(held.begin(), held.end());
  pictures_.erase(held.begin(), held.end());
}

std::string fingerprint(const std::vector<CaptionedPicture>& pictures) {
  Hasher hasher;
  for (const CaptionedPicture& picture : pictures) {
    hasher.add(picture.content_hash + picture.mask_hash).add(picture.caption);
    hasher.add(concat(picture.bucket.width, " ", picture.bucket.height, " ", picture.repeats));
  }
  return hasher.hex();
}

}  // namespace halftune
