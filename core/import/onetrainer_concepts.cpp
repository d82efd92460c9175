#include <string>
#include <vector>

#include "base/strings.h"
#include "import/onetrainer.h"

namespace halftune {
namespace {

void take_concept_images(Draft& draft, const KeyScope& entry, bool is_cached, std::size_t dataset) {
  const KeyScope image = entry.under("image");
  draft.copy(image["enable_random_flip"], "dataset.flip", dataset);
  if (is_cached && entry["image_variations"].number() <= 1) {
    image["enable_crop_jitter"].dropped_if_on(
        "OneTrainer caches one such crop of each image. Halftune crops centrally, unless "
        "dataset.random_crop is set.");
  } else {
    draft.copy(image["enable_crop_jitter"], "dataset.random_crop", dataset);
  }
  for (const char* change : {"rotate", "brightness", "contrast", "saturation", "hue"}) {
    if (!image[concat("enable_random_", change)].flag() && !image[concat("enable_fixed_", change)].flag()) {
      image.unused(concat("random_", change, "_*"), "That change is off.");
    }
  }
  image.settle({{"enable_random_* enable_fixed_* random_*", "Halftune only flips and crops images."}});
}

void take_concept_captions(Draft& draft, const KeyScope& text, std::size_t dataset) {
  const SourceKey source = text["prompt_source"];
  if (source.equals("sample")) {
    source.carried("dataset.path");
    text["prompt_path"].unused("Each image has its own caption.");
  }
  draft.copy(text["enable_tag_shuffling"], "dataset.shuffle_tags", dataset);
  if (text["tag_dropout_enable"].flag()) {
    text["tag_dropout_enable"].carried("dataset.tag_dropout");
    draft.copy(text["tag_dropout_probability"], "dataset.tag_dropout", dataset);
    if (text["tag_dropout_mode"].equals("RANDOM")) text["tag_dropout_mode"].carried("dataset.tag_dropout");
    text.settle(
        {{"tag_dropout_*", "Halftune drops each tag by itself, with one chance for all.", "NONE|false"}});
  }
  const DatasetSettings& settings = draft.settings.datasets[dataset];
  if (settings.shuffle_tags || settings.tag_dropout > 0) {
    draft.copy(text["keep_tags_count"], "dataset.keep_tags", dataset);
    text.settle({{"tag_delimiter", "Tags end at commas.", ","}});
  }
  text.unused("tag_* keep_tags_count", "Tags are not shuffled or dropped in this way.");
  if (!text["caps_randomize_enable"].flag()) text.unused("caps_*", "caps_randomize_enable is off.");
  text.settle({{"prompt_*", "Halftune reads each caption from a .txt file beside the image."},
               {"caps_*", draft.is_flow() ? "Halftune leaves the case of captions as it is."
                                          : "The text encoder reads everything in lower case."}});
}

// "512,768" trains at both sizes, and "512x768" at that one shape.
void take_concept(Draft& draft, const KeyScope& keys, KeyScope entry) {
  entry.rename({{"repeats", "balancing"}});
  entry.add_defaults({{"text.keep_tags_count", "1"}});
  const SourceKey overrides = entry["image.enable_resolution_override"];
  const bool has_own = overrides.flag() && entry["image.resolution_override"];
  const SourceKey resolution = has_own ? entry["image.resolution_override"] : keys["resolution"];
  if (has_own) overrides.carried("dataset.resolution");
  keys["resolution"].unused("The concepts override it.");
  entry["image.resolution_override"].unused("enable_resolution_override is off.");
  const std::vector<double> numbers = resolution.numbers();
  const bool is_shape = resolution.lower().find('x') != std::string::npos;

  for (const double side : is_shape ? std::vector<double>(1) : numbers) {
    const std::size_t dataset = draft.add_dataset(entry["path"]);
    draft.take_resolution(resolution, is_shape ? numbers : std::vector{side}, dataset);
    if (entry["balancing_strategy"].equals("SAMPLES")) {
      entry.settle({{"balancing*", "Halftune shows every image in an epoch. Set dataset.repeats instead."}});
    } else {
      entry["balancing_strategy"].carried("dataset.repeats");
      draft.take_repeats(entry["balancing"], dataset);
    }
    take_concept_images(draft, entry, !keys["image_caching"] || keys["image_caching"].flag(), dataset);
    take_concept_captions(draft, entry.under("text"), dataset);
    const SourceKey dropout = keys["text_encoder.dropout_probability"];
    if (dropout.is_on() && draft.copy(dropout, "dataset.caption_dropout", dataset)) {
      dropout.approximated("A dropped caption is the empty prompt here, for all text encoders at once.");
    }
  }
  if (!is_shape && numbers.size() > 1) {
    resolution.approximated(
        "The folder is listed once for each size, so an epoch shows each image at all of them.");
  }
  entry["enabled"].carried("dataset.path");
  if (entry["include_subdirectories"].flag()) entry["include_subdirectories"].carried("dataset.path");
  entry.settle({{"include_subdirectories", "Halftune always reads subfolders.", "true"},
                {"loss_weight", "Halftune weights all images alike.", "1"},
                {"seed", "All randomness derives from train.seed."},
                {"*_variations", "Halftune varies images and captions afresh each time.", "1"}});
  entry.unused("name type *__version concept_stats*", "It only describes the concept.");
}

}  // namespace

void read_onetrainer_concepts(Draft& draft, KeyScope& keys) {
  draft.copy(keys["aspect_ratio_bucketing"], "train.buckets");
  for (const KeyScope& entry : onetrainer_list(draft, keys, "concepts", "concept_file_name")) {
    if (is_switched_off(entry)) continue;
    if (entry["validation_concept"].flag() || (entry["type"] && !entry["type"].equals("STANDARD"))) {
      entry.settle({{"path type validation_concept",
                     "Halftune trains on every dataset. For validation, set validation.share."}});
      entry.unused("*", "That concept is left out.");
    } else {
      take_concept(draft, keys, entry);
    }
  }
  if (draft.settings.datasets.empty()) take_concept(draft, keys, keys.under("concepts.none"));

  draft.take_masks_beside_images(keys["masked_training"]);
  constexpr std::string_view mask_options =
      "unmasked_* normalize_masked_area_loss masked_prior_preservation_weight";
  if (keys["masked_training"].flag())
    keys.settle({{mask_options, "In Halftune, what a mask hides never counts."}});
  keys.unused(mask_options, "masked_training is off.");
}

}  // namespace halftune
