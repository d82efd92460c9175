#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "import/config_file.h"
#include "import/readers.h"

namespace halftune {
namespace {

constexpr std::string_view only_describes = "It describes the finished run, and is not a setting.";

bool has_tensor(const TensorFile& file, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(file.tensors, [&](const auto& tensor) {
    return std::ranges::any_of(parts,
                               [&](auto part) { return tensor.first.find(part) != std::string::npos; });
  });
}

// Under sd-scripts' names for its options, which are mostly the keys without "ss_".
KeyScope metadata_keys(Ledger& ledger, const Metadata& metadata) {
  KeyScope named(ledger, "");
  for (const auto& [name, value] : metadata) {
    const bool is_table = name == "ss_network_args" || name == "ss_datasets" || name == "ss_dataset_dirs" ||
                          (name == "ss_reg_dataset_dirs" && value != "{}");
    if (is_table && value != "None") {
      add_json_keys(named, name, value);
    } else {
      const bool is_list = name == "ss_text_encoder_lr" && value.starts_with('[') && value.ends_with(']');
      named.add(name, value == "None" ? "" : is_list ? value.substr(1, value.size() - 2) : value);
    }
  }
  KeyScope keys(ledger, "");
  for (const auto& [name, key] : named.keys()) {
    if (name.starts_with("ss_")) {
      keys.put(name.substr(3), key);
    } else if (name == "modelspec.trigger_phrase" || name == "modelspec.resolution") {
      keys.put(name, key);
    } else {
      key.unused(only_describes);
    }
  }
  return keys;
}

// "prodigyopt.prodigy.Prodigy(weight_decay=0.01,betas=(0.9, 0.99))"
void split_optimizer(KeyScope& keys) {
  const SourceKey whole = keys.take("optimizer");
  const std::string text = whole.text();
  const std::size_t opening = text.find('(');
  if (opening == std::string::npos || !text.ends_with(')')) return keys.put("optimizer_type", whole);
  TextList arguments;
  for (const std::string& part : split(text.substr(opening + 1, text.size() - opening - 2), ',')) {
    if (part.find('=') != std::string::npos) {
      arguments.push_back(part);
    } else if (!arguments.empty()) {
      arguments.back() += "," + part;
    }
  }
  whole.unlisted();
  keys.put("optimizer_type", keys.add(whole.name(), text.substr(0, opening)));
  keys.take(whole.name());
  keys.put("optimizer_args", keys.add(whole.name() + ".arguments", join(arguments, ", "), arguments));
  keys.take(whole.name() + ".arguments");
}

// Brings ss_datasets, or else ss_dataset_dirs and ss_reg_dataset_dirs, into the shape of a dataset file.
void arrange_datasets(KeyScope& keys) {
  const KeyScope datasets = keys.under("datasets");
  for (const auto& [name, key] : datasets.keys()) {
    keys.put("dataset_config.datasets." + replace_all(name, "batch_size_per_device", "batch_size"), key);
  }
  datasets.unused("*.has_control *.is_dreambooth *.num_*_images *.img_count *.tag_frequency *.bucket_info",
                  only_describes);
  constexpr std::string_view repeats = ".n_repeats";
  std::size_t number = 0;
  for (const bool is_reg : {false, true}) {
    const KeyScope folders = keys.under(is_reg ? "reg_dataset_dirs" : "dataset_dirs");
    for (const auto& [name, key] : folders.keys()) {
      if (!name.ends_with(repeats) || !datasets.keys().empty()) continue;
      const std::string subset = concat("dataset_config.datasets.0.subsets.", number++);
      const std::string folder = name.substr(0, name.size() - repeats.size());
      keys.add(subset + ".image_dir", folder).unlisted();
      if (is_reg) keys.add(subset + ".is_reg", "true").unlisted();
      keys.put(subset + ".img_count", folders[folder + ".img_count"]);
      keys.put(subset + ".num_repeats", key);
    }
    folders.unused("*", only_describes);
  }
}

struct StoredModule {
  std::int64_t rank = 0;
  double alpha = 0;  // 0: none is stored
};

StoredModule widest_linear_module(const TensorFile& file) {
  constexpr std::string_view down = "lora_down.weight";
  StoredModule widest;
  for (const auto& [name, tensor] : file.tensors) {
    if (!name.ends_with(down) || tensor.shape.size() != 2 || tensor.shape[0] <= widest.rank) continue;
    widest = {.rank = tensor.shape[0]};
    const auto alpha = file.tensors.find(name.substr(0, name.size() - down.size()) + "alpha");
    if (alpha == file.tensors.end()) continue;
    if (const std::vector<double> values = alpha->second.values(); values.size() == 1)
      widest.alpha = values[0];
  }
  return widest;
}

// With dim_from_weights, the rank is None and the stated alpha is one that was never used.
void take_alpha_from_tensors(KeyScope& keys, const TensorFile& file) {
  if (keys["network_alpha"].equals("Dynamic")) {
    keys.take("network_alpha").dropped("The LoRA was resized, which lost it. adapter.alpha is the rank.");
    return keys.add("network_alpha", "0").unlisted();
  }
  const bool is_from_weights = keys["network_dim"].present() && !keys["network_dim"];
  if (keys["network_alpha"] && !is_from_weights) return;
  keys.take("network_alpha").unused("The rank and alpha came from the weights that the run started from.");
  const double alpha = widest_linear_module(file).alpha;
  if (alpha == 0) return keys.add("network_alpha", "0").unlisted();
  keys.add("*.alpha", concat(alpha));
  keys.rename({{"*.alpha", "network_alpha"}});
}

// Resizing writes "Dynamic" there, and dim_from_weights leaves it unset.
void take_rank_from_tensors(KeyScope& keys, const TensorFile& file) {
  if (keys["network_dim"] && !keys["network_dim"].equals("Dynamic")) return;
  const std::int64_t rank = widest_linear_module(file).rank;
  const SourceKey stated = keys.take("network_dim");
  if (rank == 0) return;
  stated.carried("adapter.rank");
  stated.approximated(concat("adapter.rank is ", rank, ", the highest in the file."));
  keys.add("network_dim", concat(rank)).unlisted();
}

void take_family(KeyScope& keys) {
  const SourceKey version = keys["base_model_version"];
  if (!version) return;
  const std::string name = version.lower();
  version.carried("model.path");
  if (family_called(&FamilySpec::kohya_names, name) != nullptr) return;
  if (!name.starts_with("sdxl") && !name.starts_with("sd_v"))
    version.refuse(concat("not ", family_titles(Medium::images), ", the models that Halftune trains."));
  keys.add("sdxl", name.starts_with("sdxl") ? "true" : "false").unlisted();
  if (name.starts_with("sd_v2") && !keys["v2"]) keys.add("v2", "true").unlisted();
  if (name.ends_with("_v") && !keys["v_parameterization"]) keys.add("v_parameterization", "true").unlisted();
}

}  // namespace

void read_lora_metadata(Draft& draft, const TensorFile& file) {
  KeyScope keys = metadata_keys(draft.ledger, file.metadata);
  if (!keys.has_any("learning_rate unet_lr network_dim network_module")) {
    throw InputError(
        "is a LoRA with no training settings in its metadata: its trainer wrote none, or they were ",
        "removed. To continue training it, name it in a project's adapter.init_from.");
  }
  take_family(keys);
  take_alpha_from_tensors(keys, file);
  take_rank_from_tensors(keys, file);
  split_optimizer(keys);

  arrange_datasets(keys);
  keys.rename({{"sd_model_name", "pretrained_model_name_or_path"},
               {"vae_name", "vae"},
               {"batch_size_per_device", "train_batch_size"},
               {"modelspec.trigger_phrase", "trigger"}});
  if (!keys["resolution"] && !keys.has_any("datasets.0.resolution"))
    keys.rename({{"modelspec.resolution", "resolution"}});
  keys.unused(
      "session_id training_*_at num_* steps epoch total_batch_size tag_frequency bucket_info *_hash "
      "modelspec.resolution training_comment",
      only_describes);
  keys["reg_dataset_dirs"].unused("There are no regularization images.");

  // The metadata does not say which layers were adapted, but the tensors do.
  const bool has_text_encoder = has_tensor(file, {"lora_te", "text_encoder"});
  const bool has_unet = has_tensor(file, {"lora_unet", "unet."});
  keys.add("network_train_unet_only", has_text_encoder ? "false" : "true").unlisted();
  if (has_text_encoder && !has_unet) keys.add("network_train_text_encoder_only", "true").unlisted();
  read_sd_scripts(draft, keys, ConfigKind::lora_metadata);
  Targets& targets = draft.settings.adapter.targets;
  if (has_unet && !draft.is_flow() && targets.preset == TargetPreset::standard &&
      !has_tensor(file, {"ff_net", "ff.net", "proj_in"})) {
    targets.preset = TargetPreset::attention;
  }
  for (std::size_t dataset = 0; dataset < draft.settings.datasets.size(); ++dataset) {
    draft.copy(keys["trigger"], "dataset.trigger", dataset);
  }
}

}  // namespace halftune
