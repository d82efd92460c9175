#include <algorithm>

#include "base/bounded_json.h"
#include "formats/config_ledger.h"
#include "formats/controlnet_file.h"
#include "formats/file_kind.h"
#include "formats/key_dialects.h"
#include "formats/model_layouts.h"
#include "formats/model_shapes.h"
#include "formats/peft_folder.h"
#include "formats/weight_files.h"

namespace halftune {
namespace {

using nlohmann::json;

bool is_set(const json& config, const char* key) { return config.contains(key) && !config[key].is_null(); }

bool has_weights(const fs::path& folder) {
  std::error_code absent;
  return std::ranges::any_of(fs::directory_iterator(folder, absent), [](const auto& entry) {
    return entry.path().extension() == ".safetensors" || entry.path().extension() == ".bin";
  });
}

void refuse_other_pipelines(const fs::path& folder) {
  if (is_controlnet_folder(folder)) refuse_as_model(folder, "a ControlNet");
  if (fs::exists(folder / peft_config_name)) {
    throw InputError(folder.string(),
                     ": is a PEFT adapter, not a model. Name the model that it was made for, ",
                     "and give this folder as the adapter.");
  }
  if (!fs::exists(folder / "model_index.json") && !fs::is_directory(folder / "unet")) {
    throw InputError(folder.string(), ": is not a diffusers model: it has no model_index.json. ",
                     "Name a checkpoint file, the folder that holds unet/, vae/ and text_encoder/, or a ",
                     "language model's folder with its config.json.");
  }
  if (fs::is_directory(folder / "unet")) return;
  const std::string pipeline = read_json(folder / "model_index.json").value("_class_name", json()).dump();
  if (pipeline.find("Flux") != std::string::npos) refuse_as_model(folder, "a FLUX model");
  refuse_as_model(folder, concat("a ", pipeline, " folder with no unet/"));
}

// Returns the side of the latents that it was trained on, or 0.
std::int64_t open_unet(const fs::path& folder, DiffusionModel& model) {
  const json config = read_json(folder / "config.json");
  if (const std::string variant = unsupported_unet_config(folder, config); !variant.empty()) {
    refuse_as_model(model.path, variant);
  }
  model.unet = {folder, read_weights(folder, ComponentKind::unet)};
  blaming(folder, [&] {
    const bool like_sd2 =
        config.value("use_linear_projection", false) || context_width_of(model.unet.tensors) == 1024;
    model.family = is_set(config, "addition_embed_type") ? Family::sdxl
                   : like_sd2                            ? Family::sd2
                                                         : Family::sd1;
    model.unet.config = unet_config_of(model.unet.tensors, model.family);
    model.unet.warnings = review_config(folder / "config.json", config, ConfigFile::unet);
    read_unet_options(config, model.unet.config);
  });
  const json side = config.value("sample_size", json());
  // Before 0.9, diffusers wrote 32 for SD 1.x by mistake.
  const std::string version = config.value("_diffusers_version", json()).dump();
  const bool early =
      version.size() > 5 && version.starts_with("\"0.") && version[3] < '9' && version[4] == '.';
  return side.is_number_integer() && !(early && side < 64) ? side.get<std::int32_t>() : 0;
}

StoredComponent<ClipConfig> open_text_encoder(const fs::path& folder, Family family, std::size_t index) {
  const json config = read_json(folder / "config.json");
  const TensorTable tensors = read_weights(folder, ComponentKind::text_encoder);
  return blaming(folder, [&] {
    StoredComponent<ClipConfig> encoder{folder, canonical_clip(tensors)};
    encoder.warnings = review_config(folder / "config.json", config, ConfigFile::text_encoder);
    encoder.config = clip_config_of(encoder.tensors, family, index);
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
    std::ranges::copy(review_config(path, config, ConfigFile::scheduler), std::back_inserter(model.warnings));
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

StoredComponent<VaeConfig> open_vae_folder(const fs::path& folder, Family family) {
  const json config = read_json(folder / "config.json");
  const TensorTable tensors = read_weights(folder, ComponentKind::vae);
  return blaming(folder, [&] {
    StoredComponent<VaeConfig> vae{folder, canonical_vae(tensors)};
    vae.warnings = review_config(folder / "config.json", config, ConfigFile::vae);
    vae.config = vae_config_of(vae.tensors, family);
    vae.config.groups = config.value("norm_num_groups", 32);
    vae.config.latent_scale = config.value("scaling_factor", vae.config.latent_scale);
    return vae;
  });
}

DiffusionModel open_diffusers_folder(const fs::path& folder) {
  refuse_other_pipelines(folder);
  DiffusionModel model{.path = folder};
  const std::int64_t latent_side = open_unet(folder / "unet", model);
  constexpr std::int64_t usual_pixels_per_latent = 8;
  model.resolution = latent_side * usual_pixels_per_latent;
  // People who use a separate VAE often leave the folder's own undownloaded.
  if (has_weights(folder / "vae")) {
    model.vae = open_vae_folder(folder / "vae", model.family);
    model.resolution = latent_side * model.vae.config.pixels_per_latent();
  }
  for (std::size_t index = 0; index < (model.family == Family::sdxl ? 2U : 1U); ++index) {
    model.text_encoders.push_back(open_text_encoder(folder / text_encoder_name(index), model.family, index));
  }
  const fs::path index = folder / "model_index.json";
  const json pipeline = json_if_present(index);
  model.warnings = blaming(index, [&] { return review_config(index, pipeline, ConfigFile::pipeline); });
  read_scheduler(folder / "scheduler" / "scheduler_config.json", model);
  return model;
}

}  // namespace halftune
