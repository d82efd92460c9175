#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "import/config_file.h"
#include "import/readers.h"
#include "import/report.h"

namespace halftune {
namespace {

using ConfigTest = std::function<bool(const KeyScope&)>;

bool config_passes(const fs::path& file, const ConfigTest& test) {
  try {
    Ledger ledger;
    KeyScope keys(ledger, "");
    add_file_keys(keys, "", file);
    return test(keys);
  } catch (const InputError&) {
    return false;  // It is no trainer's file.
  }
}

// Their names, in order.
TextList configs_beside(const Draft& draft, const ConfigTest& test) {
  const fs::path& config = draft.config();
  TextList names;
  std::error_code unknown;
  for (const fs::directory_entry& entry : fs::directory_iterator(config.parent_path(), unknown)) {
    const std::string extension = ascii_lower(entry.path().extension().string());
    if (entry.path() != config && (extension == ".toml" || extension == ".json") &&
        config_passes(entry.path(), test)) {
      names.push_back(entry.path().filename().string());
    }
  }
  std::ranges::sort(names);
  return names;
}

bool names_images(const KeyScope& options) {
  return options["dataset_config"] || options["train_data_dir"] || options["image_folder"];
}

}  // namespace

bool has_kohya_options(const KeyScope& options) {
  return options.has_any(
      "dit unet_lr network_module network_dim network_alpha pretrained_model_name_or_path "
      "train_data_dir dataset_config max_train_epochs max_train_steps train_batch_size optimizer_type "
      "token_string conditioning_data_dir text_encoder_lr learning_rate_te max_resolution");
}

bool is_dataset_file(const KeyScope& keys) { return !keys.under("datasets").keys().empty(); }

bool is_musubi_dataset_file(const KeyScope& keys) {
  return keys.under("datasets.0")
      .has_any("image_directory image_jsonl_file video_directory video_jsonl_file");
}

std::optional<fs::path> unnamed_dataset_file(Draft& draft, const KeyScope& options) {
  const TextList files = configs_beside(draft, [](const KeyScope& keys) {
    return !keys.under("datasets.0.subsets").keys().empty() || is_musubi_dataset_file(keys);
  });
  if (files.empty()) return std::nullopt;
  if (files.size() == 1 && !names_images(options)) {
    draft.warn(concat("This file names no images, so the datasets are those of ", shown_text(files.front()),
                      ", which lies beside it."));
    return draft.config().parent_path() / files.front();
  }
  draft.warn(concat("Dataset files beside this one are not read: ", shown_text(first_few(files)),
                    ". To use one, name it under the key dataset_config, and import again."));
  return std::nullopt;
}

void name_training_files(Draft& draft) {
  const TextList files = configs_beside(draft, [](const KeyScope& keys) {
    return !is_dataset_file(keys) && !keys.has_any("model.path") &&
           keys.without_tables().has_any(
               "pretrained_model_name_or_path network_module network_dim max_train_epochs max_train_steps");
  });
  if (files.empty()) return;
  draft.warn(concat("A dataset file holds no model, rank or rate. Training files beside it are not read: ",
                    shown_text(first_few(files)), ". Import one of those to get both."));
}

}  // namespace halftune
