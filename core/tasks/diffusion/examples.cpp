#include "tasks/diffusion/examples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/seeds.h"
#include "data/buckets.h"
#include "data/caption_marks.h"
#include "run/foreign_pictures.h"
#include "tasks/diffusion/class_pictures.h"

namespace halftune {

Examples::Examples(const Settings& settings, const DiffusionModel& model, const CaptionTokenizer& tokenizer,
                   const std::stop_token& stop)
    : resolution_(settings.train.resolution.value_or(model.resolution)) {
  for (std::size_t index = 0; index < settings.datasets.size(); ++index)
    add_dataset(settings, index, tokenizer, stop);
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

  for (std::size_t index = 0; index < priors_.size(); ++index)
    prior_of_example_.insert(prior_of_example_.end(), priors_[index].repeats, index);
  if (priors_.empty()) return;
  prior_order_.emplace(std::vector<std::int64_t>(prior_of_example_.size()), 1, 1,
                       static_cast<std::int64_t>(derive_seed(settings.train.seed, Purpose::prior, 0)));
}

void Examples::add_dataset(const Settings& settings, std::size_t index, const CaptionTokenizer& tokenizer,
                           const std::stop_token& stop) {
  const DatasetSettings& dataset = settings.datasets[index];
  if (const std::int64_t missing = missing_class_pictures(dataset); missing > 0) {
    unfilled_class_sets_.push_back(index);
    warnings_.push_back(concat(dataset.path.string(), ": the base model will draw ", missing,
                               " class pictures into it when training starts."));
    if (missing == dataset.generate) return;
  }
  const auto belongs_elsewhere = [&](const fs::path& path) {
    return is_foreign_picture(path, dataset.path, settings);
  };
  const auto buckets = training_buckets(dataset.resolution.value_or(resolution_), settings.train.buckets);
  PictureSet set =
      scan_pictures({dataset.path, dataset.trigger, buckets, dataset.exclude, dataset.masks,
                     belongs_elsewhere, settings.task == TaskKind::controlnet ? dataset.controls : fs::path(),
                     dataset.encoding, settings.task == TaskKind::controlnet},
                    stop);
  // A folder may be listed twice.
  for (const std::string& warning : set.warnings) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
  }
  for (Picture& picture : set.pictures) {
    picture.repeats = dataset.repeats.value_or(picture.repeats);
    (dataset.prior ? priors_ : pictures_).push_back({picture, tokenizer.encode(picture.caption), index});
  }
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
    hasher.add(picture.content_hash + picture.mask_hash + picture.control_hash).add(picture.caption);
    if (has_wildcards(picture.own_caption)) hasher.add(picture.own_caption);
    hasher.add(concat(picture.bucket.width, " ", picture.bucket.height, " ", picture.repeats));
  }
  return hasher.hex();
}

}  // namespace halftune
