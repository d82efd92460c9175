#include "tasks/images/examples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/seeds.h"
#include "data/images/caption_marks.h"
#include "data/images/geometry.h"
#include "run/output_folder.h"
#include "tasks/images/render.h"

namespace halftune {
namespace {

ControlFolder control_folder(const DatasetSettings& dataset, TaskKind task) {
  if (task == TaskKind::controlnet) return dataset.controls;
  return {dataset.references, !dataset.references.empty()};
}

}  // namespace

Examples::Examples(const Settings& settings, const StoredImageModel& model, const CaptionTokenizer& tokenizer,
                   const std::stop_token& stop)
    : resolution_(settings.train.resolution.value_or(model.summary.resolution)),
      side_multiple_(model.family().side_multiple) {
  for (std::size_t index = 0; index < settings.datasets.size(); ++index)
    add_dataset(settings, index, tokenizer, stop);
  std::set<std::string> cut;
  for (const auto* images : all()) {
    for (const ExampleImage& image : *images) {
      if (std::ssize(image.tokens) >= model.longest_text && model.is_cut(image.caption))
        cut.insert(image.path.string());
    }
  }
  if (!cut.empty()) {
    warnings_.push_back(concat(model.summary.title, " reads only ", model.longest_text,
                               " tokens, so the end of the caption is lost for ",
                               first_few(std::vector(cut.begin(), cut.end())),
                               ". Shorten it, or put what matters first."));
  }
  if (settings.validation.share > 0) hold_out(settings.validation.share);

  std::map<std::pair<Size, std::int64_t>, std::int64_t> group_numbers;
  std::vector<std::int64_t> groups;
  for (std::size_t index = 0; index < images_.size(); ++index) {
    const ExampleImage& image = images_[index];
    const ImageModel& networks = model.networks();
    const std::int64_t length = networks.batches_by_text_length ? networks.text_length(image.tokens) : 0;
    const std::int64_t group =
        group_numbers.try_emplace({image.bucket, length}, group_numbers.size()).first->second;
    groups.insert(groups.end(), image.repeats, group);
    image_of_example_.insert(image_of_example_.end(), image.repeats, index);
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
  if (const std::int64_t missing = missing_regularization_images(dataset); missing > 0) {
    unfilled_class_sets_.push_back(index);
    warnings_.push_back(concat(dataset.path.string(), ": the base model will generate ", missing,
                               " regularization images into it when training starts."));
    if (missing == dataset.generate) return;
  }
  const auto belongs_elsewhere = [&](const fs::path& path) {
    return is_foreign_image(path, dataset.path, settings);
  };
  const auto buckets =
      training_buckets(dataset.resolution.value_or(resolution_), settings.train.buckets, side_multiple_);
  ImageSet set = scan_images({dataset.path, dataset.trigger, buckets, dataset.exclude, dataset.masks,
                              belongs_elsewhere, control_folder(dataset, settings.task), dataset.encoding,
                              settings.task == TaskKind::controlnet, dataset.edits},
                             stop);
  // A folder may be listed twice.
  for (const std::string& warning : set.warnings) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
  }
  for (DatasetImage& image : set.images) {
    image.repeats = dataset.repeats.value_or(image.repeats);
    (dataset.prior ? priors_ : images_).push_back({image, tokenizer.encode(image.caption), index});
  }
}

// By content, so that no copy of a held-out image trains, and runs of any seed are measured alike.
void Examples::hold_out(double share) {
  std::set<std::string> contents;
  for (const ExampleImage& image : images_) contents.insert(image.content_hash);
  if (contents.size() < 2) {
    throw InputError("validation.share would hold out the only image. Add more, or set it to 0.");
  }
  const auto count = std::clamp<std::int64_t>(std::llround(share * static_cast<double>(contents.size())), 1,
                                              std::ssize(contents) - 1);
  const std::string& first_trained = *std::next(contents.begin(), count);
  const auto held = std::ranges::stable_partition(
      images_, [&](const ExampleImage& image) { return image.content_hash >= first_trained; });
  held_out_.assign(held.begin(), held.end());
  images_.erase(held.begin(), held.end());
}

std::string fingerprint(const std::vector<ExampleImage>& images) {
  Hasher hasher;
  for (const ExampleImage& image : images) {
    hasher.add(image.pixel_hashes()).add(image.caption);
    if (has_wildcards(image.own_caption)) hasher.add(image.own_caption);
    hasher.add(concat(image.bucket.width, " ", image.bucket.height, " ", image.repeats));
  }
  return hasher.hex();
}

}  // namespace halftune
