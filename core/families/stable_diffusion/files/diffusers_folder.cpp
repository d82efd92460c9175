#include <algorithm>

#include "base/bounded_json.h"
#include "families/stable_diffusion/files/layouts.h"
#include "families/stable_diffusion/files/names.h"
#include "formats/config_ledger.h"
#include "formats/model_layout.h"
#include "formats/vae_file.h"

namespace halftune::stable_diffusion {
namespace {

using nlohmann::json;

bool is_set(const json& config, const char* key) { return config.contains(key) && !config[key].is_null(); }

bool has_weights(const fs::path& folder) {
  std::error_code absent;
  return std::ranges::any_of(fs::directory_iterator(folder, absent), [](const auto& entry) {
    return entry.path().extension() == ".safetensors" || entry.path().extension() == ".bin";
  });
}

// Returns the side of the latents that it was trained on, or 0.
std::int64_t open_unet(const fs::path& folder, DiffusionModel& model) {
  const json config = read_json(folder / "config.json");
  model.unet = {folder, read_weights(folder, ComponentKind::denoiser)};
  blaming(folder, [&] {
    model.version = version_of_config(config);
    model.unet.config = unet_config_of(model.unet.tensors, model.version);
    model.unet.warnings = review_config(folder / "config.json", config, unet_keys());
    read_unet_options(config, model.unet.config);
  });
  const json side = config.value("sample_size", json());
  // Before 0.9, diffusers wrote 32 for SD 1.x by mistake.
  const std::string version = config.value("_diffusers_version", json()).dump();
  const bool early =
      version.size() > 5 && version.starts_with("\"0.") && version[3] < '9' && version[4] == '.';
  return side.is_number_integer() && !(early && side < 64) ? side.get<std::int32_t>() : 0;
}

StoredComponent<ClipConfig> open_text_encoder(const fs::path& folder, Version version, std::size_t index) {
  const json config = read_json(folder / "config.json");
  const TensorTable tensors = read_weights(folder, ComponentKind::text_encoder);
  return blaming(folder, [&] {
    StoredComponent<ClipConfig> encoder{folder, canonical_clip(tensors)};
    encoder.warnings = review_config(folder / "config.json", config, text_encoder_keys());
    encoder.config = clip_config_of(encoder.tensors, version, index);
    encoder.config.blocks = config.value("num_hidden_layers", encoder.config.blocks);
    if (encoder.config.blocks < 1)
      throw InputError("num_hidden_layers is out of range. Download the model again.");
    encoder.config.heads = config.value("num_attention_heads", 8);
    encoder.config.activation = clip_activation(config.value("hidden_act", "quick_gelu"));
    if (encoder.config.pooled_width == 0) encoder.tensors.erase("text_projection.weight");
    return encoder;
  });
}

void read_scheduler(const fs::path& path, DiffusionModel& model) {
  model.prediction_evidence = "the default";
  model.prediction_stated = fs::exists(path);
  if (!model.prediction_stated) return;
  const json config = read_json(path);
  blaming(path, [&] {
    if (config.value("_class_name", "").starts_with("EDM")) {
      throw InputError("this is an EDM model, which needs another noise process.");
    }
    if (config.value("_class_name", "").starts_with("Flow")) {
      throw InputError("this is a flow-matching model, which needs another noise process.");
    }
    std::ranges::copy(review_config(path, config, scheduler_keys()), std::back_inserter(model.warnings));
    const std::string type = config.value("prediction_type", "epsilon");
    if (type != "epsilon" && type != "v_prediction") {
      throw InputError("prediction_type \"", type,
                       "\" is not supported; use an epsilon or v-prediction model.");
    }
    model.prediction = type == "epsilon" ? Prediction::epsilon : Prediction::v;
    model.prediction_evidence = "its scheduler configuration";
    model.zero_terminal_snr = config.value("rescale_betas_zero_snr", false);
  });
}

}  // namespace

Version version_of_config(const json& config) {
  if (is_set(config, "addition_embed_type")) return Version::sdxl;
  const bool like_sd2 = config.value("use_linear_projection", json()) == true ||
                        config.value("cross_attention_dim", json()) == spec_of(Version::sd2).text_width;
  return like_sd2 ? Version::sd2 : Version::sd1;
}

void read_unet_options(const json& config, UNetConfig& unet) {
  unet.groups = config.value("norm_num_groups", 32);
  // Despite its name, attention_head_dim counts heads.
  set_heads(unet, is_set(config, "num_attention_heads") ? config["num_attention_heads"]
                                                        : config.value("attention_head_dim", json(8)));
}

std::string unsupported_unet_config(const fs::path& origin, const json& config) {
  std::string variant = blaming(origin, [&] {
    return unsupported_unet(config.value("in_channels", latent_channels),
                            config.value("cross_attention_dim", 0));
  });
  if (!variant.empty()) return variant;
  if (is_set(config, "class_embed_type")) return "an unCLIP or class-conditioned model";
  return is_set(config, "time_cond_proj_dim") ? "a latent consistency model" : "";
}

DiffusionModel open_diffusers_folder(const fs::path& folder) {
  DiffusionModel model{.path = folder};
  const std::int64_t latent_side = open_unet(folder / "unet", model);
  constexpr std::int64_t usual_pixels_per_latent = 8;
  model.resolution = latent_side * usual_pixels_per_latent;
  // People who use a separate VAE often leave the folder's own undownloaded.
  if (has_weights(folder / "vae")) {
    model.vae = open_vae(folder / "vae", usual_latent_scale(model.version));
    model.resolution = latent_side * model.vae.config.pixels_per_latent();
  }
  for (std::size_t index = 0; index < (model.version == Version::sdxl ? 2U : 1U); ++index) {
    model.text_encoders.push_back(open_text_encoder(folder / text_encoder_name(index), model.version, index));
  }
  const fs::path index = folder / "model_index.json";
  const json pipeline = json_if_present(index);
  model.warnings = blaming(index, [&] { return review_config(index, pipeline, pipeline_keys()); });
  read_scheduler(folder / "scheduler" / "scheduler_config.json", model);
  return model;
}

}  // namespace halftune::stable_diffusion
