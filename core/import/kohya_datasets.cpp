#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "import/readers.h"
#include "import/report.h"
#include "project/schema.h"

namespace halftune {
namespace {

constexpr std::string_view no_regularisation =
    "Halftune has regularization images only for a LoRA or a full fine-tune.";

// The tables that may hold a folder's options, the strongest first.
struct Layers {
  std::vector<const KeyScope*> tables;

  SourceKey operator[](const std::string& name) const {
    SourceKey strongest;
    for (const KeyScope* table : tables) {
      const SourceKey key = (*table)[name];
      if (strongest) key.unused(concat("Overridden by ", strongest.name(), "."));
      if (!strongest) strongest = key;
    }
    return strongest;
  }
};

void take_buckets(Draft& draft, const Layers& keys, std::size_t dataset) {
  draft.copy(keys["enable_bucket"], "train.buckets");
  const SourceKey resolution = keys["resolution"];
  if (resolution) draft.take_resolution(resolution, resolution.numbers(), dataset);

  const Settings& settings = draft.settings;
  const std::int64_t side =
      settings.datasets[dataset].resolution.value_or(settings.train.resolution.value_or(0));
  const SourceKey no_upscale = keys["bucket_no_upscale"];
  const auto compare = [&](const char* name, std::int64_t ours, bool applies) {
    const SourceKey key = keys[name];
    if (!settings.train.buckets) return key.unused("Buckets are off.");
    if (!applies) return key.unused("bucket_no_upscale overrides it.");
    if (key && key.number() == static_cast<double>(ours)) return key.carried("train.buckets");
    key.dropped("Halftune's buckets run from 256 pixels to twice the resolution, in steps of 64.");
  };
  compare("min_bucket_reso", 256, !no_upscale.flag());
  compare("max_bucket_reso", 2 * side, !no_upscale.flag());
  compare("bucket_reso_steps", 64, true);
  settings.train.buckets ? no_upscale.dropped_if_on("Halftune enlarges a small image to its bucket.")
                         : no_upscale.unused("Buckets are off.");
}

// "sks dog" for "photos/10_sks dog", and otherwise empty.
std::string folder_caption(SourceKey folder) {
  const std::string path = folder.text();
  const std::string name = path.substr(path.find_last_of("/\\") + 1);
  const std::size_t digits = name.find_first_not_of("0123456789");
  return digits > 0 && digits < name.size() && name[digits] == '_' ? name.substr(digits + 1) : "";
}

void take_trigger(Draft& draft, const Layers& keys, SourceKey folder, std::size_t dataset) {
  const SourceKey prefix = keys["caption_prefix"];
  const SourceKey words = keys["class_tokens"];
  if (prefix) {
    std::string trigger = prefix.text();
    trigger.erase(trigger.find_last_not_of(", ") + 1);
    draft.set(prefix, "dataset.trigger", trigger, dataset);
    prefix.approximated("As dataset.trigger, it is added only to the captions that lack it.");
  }
  if (!words) return;
  if (folder_caption(folder) == words.text()) return words.carried("dataset.path");
  if (prefix) return words.dropped("dataset.trigger holds the caption prefix instead.");
  draft.copy(words, "dataset.trigger", dataset);
  words.approximated("As dataset.trigger, it also goes before the captions that lack it.");
}

void take_captions(Draft& draft, const Layers& keys, std::size_t dataset) {
  draft.copy(keys["shuffle_caption"], "dataset.shuffle_tags", dataset);
  draft.copy(keys["caption_tag_dropout_rate"], "dataset.tag_dropout", dataset);
  draft.copy(keys["caption_dropout_rate"], "dataset.caption_dropout", dataset);
  const DatasetSettings& settings = draft.settings.datasets[dataset];
  const SourceKey separator = keys["caption_separator"];
  if (settings.shuffle_tags || settings.tag_dropout > 0) {
    draft.copy(keys["keep_tokens"], "dataset.keep_tags", dataset);
    separator.equals(",") ? separator.carried("dataset.shuffle_tags")
                          : separator.dropped("Tags end at commas.");
  } else {
    for (const SourceKey& key : {keys["keep_tokens"], separator})
      key.unused("Tags are neither shuffled nor dropped.");
  }

  const SourceKey extension = keys["caption_extension"];
  if (extension.equals(".txt") || extension.equals("txt")) {
    extension.carried("dataset.path");
  } else if (extension.equals(".caption")) {
    extension.carried("dataset.path");
    extension.approximated(
        "Where an image has a .txt file of the same name too, Halftune reads that instead.");
  } else {
    extension.dropped("Halftune reads captions from .txt and .caption files. Rename them.");
  }
  keys["metadata_file"].dropped(
      "Halftune reads kohya's metadata file only where it lies in the images' folder. Put it there.");
  for (const auto& [name, mark] :
       {std::pair{"keep_tokens_separator", "|||"}, {"secondary_separator", ";;;"}}) {
    const SourceKey key = keys[name];
    key.equals(mark)
        ? key.carried("dataset.path")
        : key.dropped(concat("Halftune's mark for this is ", mark, ". Write that in the captions."));
  }
  if (const SourceKey wildcards = keys["enable_wildcard"]; wildcards.flag()) {
    wildcards.approximated(
        "Wildcards work, but all of a caption's lines train together, and not one at a time.");
  }
  for (const char* name : {"caption_suffix", "caption_dropout_every_n_epochs", "token_warmup_step"}) {
    keys[name].dropped_if_on("Halftune has no such setting.");
  }
  if (!keys["token_warmup_step"].is_on()) keys["token_warmup_min"].unused("token_warmup_step is off.");
}

void take_masks_or_controls(Draft& draft, const Layers& keys, std::size_t dataset, ConfigKind kind) {
  draft.copy(keys["alpha_mask"], "dataset.alpha_mask", dataset);
  draft.copy_path(keys["control_directory"], "dataset.references", dataset);
  const SourceKey folder = keys["conditioning_data_dir"];
  if (draft.settings.task == TaskKind::controlnet)
    return draft.copy_path(folder, "dataset.controls", dataset);
  const SourceKey masked = keys["masked_loss"];
  if (kind != ConfigKind::sd_scripts_dataset && !masked.flag()) return folder.unused("masked_loss is off.");
  if (!folder) return masked.unused("No conditioning_data_dir names the masks.");
  draft.copy_path(folder, "dataset.masks", dataset);
  masked.carried("dataset.masks");
  if (!masked)
    folder.approximated(
        "Taken for masks, as with masked_loss. If they are controls, set task to controlnet, and move the "
        "folder to dataset.controls.");
}

std::size_t take_subset(Draft& draft, const Layers& keys, ConfigKind kind) {
  const SourceKey folder = keys["image_dir"];
  const std::size_t dataset = draft.add_dataset(folder);
  draft.take_repeats(keys["num_repeats"], dataset);
  draft.copy(keys["batch_size"], "train.batch_size");
  draft.copy(keys["validation_split"], "validation.share");
  draft.copy(keys["flip_aug"], "dataset.flip", dataset);
  draft.copy(keys["random_crop"], "dataset.random_crop", dataset);
  take_buckets(draft, keys, dataset);
  take_trigger(draft, keys, folder, dataset);
  take_captions(draft, keys, dataset);
  take_masks_or_controls(draft, keys, dataset, kind);
  for (const char* name : {"color_aug", "face_crop_aug_range"}) {
    keys[name].dropped_if_on("Halftune only flips and crops images.");
  }
  keys["resize_interpolation"].dropped_if_on("Halftune has one way of scaling images.");
  keys["cache_info"].dropped_if_on(housekeeping);
  const SourceKey multiplier = keys["network_multiplier"];
  multiplier.equals("1") ? multiplier.unused("It is the usual strength.")
                         : multiplier.dropped("Halftune trains the LoRA at strength 1.");
  return dataset;
}

void take_listed_subset(Draft& draft, const Layers& keys, ConfigKind kind) {
  const KeyScope& subset = *keys.tables.front();
  draft.mark_subset({.dataset = take_subset(draft, keys, kind),
                     .reads_subfolders = subset["metadata_file"].is_on(),
                     .image_count = subset["img_count"].number()});
}

// Of the dataset that was added last.
void take_as_prior(Draft& draft, SourceKey key) {
  draft.set(key, "dataset.prior", true, draft.settings.datasets.size() - 1);
  key.approximated(
      "Each image is paired with a regularization image in the same step. sd-scripts shuffles them into an "
      "epoch "
      "of twice the length.");
}

// train_data_dir, and reg_data_dir, which holds numbered folders likewise.
void take_numbered_folders(Draft& draft, const KeyScope& general, KeyScope options, bool has_priors,
                           ConfigKind kind) {
  if (!options["metadata_file"] && !options["image_folder"]) {
    options.take("num_repeats").unused("The folders' names give the repeats.");
  }
  options.rename({{"image_folder", "image_dir"}});
  const std::size_t subject = take_subset(draft, {{&general, &options}}, kind);
  const SourceKey classes = options["reg_data_dir"];
  if (!classes.is_on()) return;
  // It may lie among the subject's folders.
  draft.mark_subset({.dataset = subject, .reads_subfolders = true});
  if (!has_priors) {
    draft.leave_out_folder(classes);
    return classes.dropped(no_regularisation);
  }
  options.take("image_dir");
  options.put("image_dir", classes);
  take_subset(draft, {{&general, &options}}, kind);
  take_as_prior(draft, classes);
}

}  // namespace

void read_kohya_datasets(Draft& draft, const KeyScope& file, KeyScope options, ConfigKind kind) {
  options.rename({{"train_batch_size", "batch_size"},
                  {"dataset_repeats", "num_repeats"},
                  {"caption_extention", "caption_extension"},
                  {"train_data_dir", "image_dir"},
                  {"in_json", "metadata_file"}});
  const KeyScope general = file.under("general");
  std::vector<KeyScope> datasets = file.tables_of("datasets");
  std::ranges::for_each(datasets, translate_musubi_dataset);
  if (!datasets.empty()) {
    for (const char* name : {"image_dir", "image_folder", "reg_data_dir", "metadata_file"}) {
      options.take(name).unused("The dataset file names the folders instead.");
    }
    // A subset's folder may be named 10_dog, but there the number means nothing.
    options.add_defaults({{"num_repeats", "1"}});
  }
  const bool has_priors = find_setting("dataset.prior")->applies_to(draft.settings.task);
  // The subject's folders come first, since a folder that the user chooses replaces the first.
  std::vector<std::pair<KeyScope, const KeyScope*>> class_subsets;
  for (const KeyScope& dataset : datasets) {
    std::vector<KeyScope> subsets = dataset.tables_of("subsets");
    if (subsets.empty()) subsets.push_back(dataset.under("subsets"));
    for (const KeyScope& subset : subsets) {
      if (subset["is_reg"].flag()) {
        class_subsets.emplace_back(subset, &dataset);
      } else {
        take_listed_subset(draft, {{&subset, &dataset, &general, &options}}, kind);
      }
    }
  }
  if (draft.settings.datasets.empty()) take_numbered_folders(draft, general, options, has_priors, kind);
  for (const auto& [subset, dataset] : class_subsets) {
    if (has_priors) {
      take_listed_subset(draft, {{&subset, dataset, &general, &options}}, kind);
      take_as_prior(draft, subset["is_reg"]);
    } else {
      draft.leave_out_folder(subset["image_dir"]);
      subset.settle({{"*", no_regularisation}});
    }
  }
  const SourceKey weight = options["prior_loss_weight"];
  if (draft.settings.datasets.back().prior) draft.copy(weight, "train.prior_weight");
  weight.unused("There are no regularization images.");
}

}  // namespace halftune
