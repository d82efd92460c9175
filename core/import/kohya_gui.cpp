#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "import/readers.h"

namespace halftune {
namespace {

// A key that the GUI would hand to sd-scripts because of `cause`, and whose fate is therefore not listed.
void imply(KeyScope& keys, const char* name, const char* value, SourceKey cause, const char* setting) {
  cause.carried(setting);
  keys.add(name, value).unlisted();
}

void move_into_network_args(KeyScope& keys, std::string_view names) {
  for (const std::string& name : split(names, ' ')) {
    if (const SourceKey key = keys.take(name); key.present()) keys.put("network_args." + name, key);
  }
}

void take_lora_type(KeyScope& keys) {
  const SourceKey type = keys["LoRA_type"];
  const bool is_lokr = type.equals("LyCORIS/LoKr");
  const bool is_loha = type.equals("LyCORIS/LoHa");
  const bool is_lycoris = is_lokr || is_loha || type.equals("LyCORIS/LoCon") || type.equals("LoCon");
  const bool has_convolutions = is_lycoris || type.equals("Kohya LoCon") || type.equals("Kohya DyLoRA");
  if (type && !has_convolutions && !type.equals("Standard") && !type.equals("LoRA-FA")) {
    type.refuse(
        "not a LoRA, LoKr or LoHa for Stable Diffusion, the kinds that can be imported. To take the other "
        "settings, change it to \"Standard\" or \"Kohya LoCon\".");
  }
  if (type) imply(keys, "network_module", is_lycoris ? "lycoris.kohya" : "networks.lora", type, "task");
  if (is_lokr || is_loha) imply(keys, "network_args.algo", is_lokr ? "lokr" : "loha", type, "adapter.kind");
  if (is_lokr) move_into_network_args(keys, "factor decompose_both use_cp");
  if (type.equals("LoRA-FA") || type.equals("Kohya DyLoRA")) {
    type.approximated("Halftune trains an ordinary LoRA, with both matrices whole.");
  }
  keys.rename({{"conv_dims", "conv_block_dims"}, {"conv_alphas", "conv_block_alphas"}});
  move_into_network_args(keys,
                         "rank_dropout module_dropout loraplus_lr_ratio loraplus_unet_lr_ratio "
                         "loraplus_text_encoder_lr_ratio");
  if (has_convolutions) move_into_network_args(keys, "conv_dim conv_alpha");
  if (is_lycoris) {
    move_into_network_args(keys, "dora_wd use_tucker use_scalar train_norm rank_dropout_scale bypass_mode");
    keys.rename({{"LyCORIS_preset", "network_args.preset"}});
  } else {
    move_into_network_args(keys,
                           "down_lr_weight mid_lr_weight up_lr_weight block_lr_zero_threshold block_dims "
                           "block_alphas conv_block_dims conv_block_alphas");
  }
  keys.unused(
      "conv_* block_* *_lr_weight LyCORIS_preset dora_wd use_tucker use_scalar train_norm use_cp factor "
      "rank_dropout_scale bypass_mode decompose_both train_on_input unit constrain rescaled",
      "This LoRA_type does not use it.");
}

// The GUI reads a rate of 0, or none, as "do not train that part".
void take_trained_parts(KeyScope& keys) {
  const SourceKey unet = keys["unet_lr"];
  const SourceKey text_encoder = keys["text_encoder_lr"];
  if (unet.is_on() && text_encoder.present() && !text_encoder.is_on()) {
    imply(keys, "network_train_unet_only", "true", text_encoder, "adapter.text_encoder");
  } else if (text_encoder.is_on() && unet.present() && !unet.is_on()) {
    imply(keys, "network_train_text_encoder_only", "true", unet, "adapter.targets");
  }
  if (!text_encoder.is_on()) keys.take("text_encoder_lr");
}

// The tab "Finetuning" makes a metadata file of the captions, and always has buckets.
void take_finetuning_tab(KeyScope& keys) {
  if (!keys["image_folder"].present()) return;
  keys.add_defaults({{"enable_bucket", "true"}});
  constexpr std::string_view preparing = "It only prepares kohya's metadata file.";
  keys.take("batch_size").unused(preparing);
  keys.unused(
      "*_metadata_filename create_buckets create_caption generate_* full_path use_latent_files train_dir",
      preparing);
}

// "--network_train_unet_only --network_args a=1 b=2 --seed=3"
void take_additional_parameters(KeyScope& keys) {
  const SourceKey line = keys["additional_parameters"];
  std::vector<std::pair<std::string, TextList>> options;
  for (const std::string& word : line.words()) {
    if (word.starts_with("--")) {
      const std::size_t sign = word.find('=');
      options.push_back({word.substr(0, sign).substr(2), {}});
      if (sign != std::string::npos) options.back().second.push_back(word.substr(sign + 1));
    } else if (options.empty()) {
      line.refuse("not a list of options. Start each with --.");
    } else {
      options.back().second.push_back(word);
    }
  }
  line.unlisted();
  for (const auto& [name, values] : options) {
    const std::string value = values.empty() ? "true" : join(values, ", ");
    keys.put(name, keys.add("additional_parameters." + name, value, values));
    keys.take("additional_parameters." + name);
  }
}

}  // namespace

void read_kohya_gui(Draft& draft, KeyScope keys) {
  keys.rename({{"optimizer", "optimizer_type"},
               {"max_resolution", "resolution"},
               {"lora_network_weights", "network_weights"},
               {"sdxl_checkbox", "sdxl"},
               {"sdxl_no_half_vae", "no_half_vae"},
               {"sdxl_cache_text_encoder_outputs", "cache_sdxl_text_encoder_outputs"}});
  take_lora_type(keys);
  take_trained_parts(keys);
  take_finetuning_tab(keys);
  // The GUI writes 0 for what it does not pass on.
  for (const char* name : {"seed", "max_train_steps", "max_train_epochs", "learning_rate"}) {
    if (!keys[name].is_on()) keys.take(name);
  }
  const SourceKey noise = keys["noise_offset_type"];
  if (noise && !noise.equals("Original") && !noise.equals("Multires")) {
    noise.refuse("neither Original nor Multires. Write one of them.");
  }
  if (noise) noise.carried("train.noise_offset");
  const char* unchosen = noise.equals("Multires")
                             ? "noise_offset adaptive_noise_scale noise_offset_random_strength"
                             : "multires_noise_iterations multires_noise_discount";
  for (const std::string& name : noise ? split(unchosen, ' ') : TextList()) {
    keys.take(name).unused("noise_offset_type chooses the other kind of noise.");
  }
  take_additional_parameters(keys);

  const SourceKey epoch = keys.take("epoch");
  if (!keys["lr_scheduler_num_cycles"] && epoch.is_on()) keys.put("lr_scheduler_num_cycles", epoch);
  if (keys["max_train_epochs"] || keys["max_train_steps"] || keys["dataset_config"]) {
    epoch.unused("It counts only without max_train_epochs, max_train_steps and dataset_config.");
  } else if (epoch.is_on()) {
    keys.put("max_train_epochs", epoch);
  }

  keys.unused(
      "flux1_* sd3_* t5xxl* train_t5xxl clip_l* clip_g* ae apply_t5_attn_mask discrete_flow_shift "
      "model_prediction_type timestep_sampling guidance_scale split_mode split_qkv train_blocks "
      "train_*_block_indices img_*_dim txt_*_dim single_*dim in_dims "
      "enable_all_linear *ggpo* logit_mean logit_std mode_scale weighting_scheme save_clip save_t5xxl "
      "mem_eff_save t5_dropout_rate pos_emb_random_crop_rate "
      "enable_scaled_pos_embed",
      "It is only for FLUX and SD3.");
  keys.unused("model_list save_as_bool", "Only the GUI's form uses it.");
  read_sd_scripts(draft, keys, ConfigKind::kohya_gui);
}

}  // namespace halftune
