#include <algorithm>
#include <ranges>

#include "base/bounded_json.h"
#include "base/error.h"
#include "families/stable_diffusion/files/layouts.h"
#include "formats/public_names.h"

namespace halftune::stable_diffusion {
namespace {

using nlohmann::json;
using Depths = std::vector<std::int64_t>;

constexpr const char* scheduler_path = "scheduler/scheduler_config.json";

// From 0.9 on, diffusers takes sample_size at its word.
json described(const char* class_name, json config) {
  config["_class_name"] = class_name;
  config["_diffusers_version"] = "0.35.2";
  return config;
}

[[noreturn]] void refuse_arrangement() {
  throw InputError("diffusers cannot describe this model's arrangement of blocks, so it cannot be written ",
                   "as a diffusers folder.");
}

bool all_alike(const Depths& values) {
  return std::ranges::count(values, values.at(0)) == std::ssize(values);
}

json one_or_each(const Depths& values) { return all_alike(values) ? json(values.front()) : json(values); }

bool attends(const Depths& depths) {
  const auto plain = std::ranges::count(depths, 0);
  if (depths.empty() || (plain > 0 && plain < std::ssize(depths))) refuse_arrangement();
  return plain == 0;
}

// diffusers ignores the count of a level that has no transformer.
json block_counts(Depths depths) {
  if (!attends(depths)) return 1;
  std::ranges::replace(depths, blockless_depth, 0);
  return one_or_each(depths);
}

json middle_type(const UNetConfig& config) {
  if (config.middle_resnets !=
      (config.middle_depth != 0 ? 2 : std::min<std::int64_t>(config.middle_resnets, 1))) {
    refuse_arrangement();
  }
  if (config.middle_resnets == 0) return nullptr;
  return config.middle_depth != 0 ? "UNetMidBlock2DCrossAttn" : "UNetMidBlock2D";
}

// What a UNet and a ControlNet share.
json way_down(const UNetConfig& config, const DiffusionModel& model) {
  json options = {{"in_channels", latent_channels},
                  {"cross_attention_dim", config.context_width},
                  {"norm_num_groups", config.groups},
                  {"use_linear_projection", config.linear_projection},
                  {"upcast_attention", model.version == Version::sd2 && model.prediction == Prediction::v},
                  {"mid_block_type", middle_type(config)}};
  Depths heads;
  Depths resnets;
  for (const UNetLevel& level : config.levels) {
    options["block_out_channels"].push_back(level.channels);
    options["down_block_types"].push_back(attends(level.down_depths) ? "CrossAttnDownBlock2D"
                                                                     : "DownBlock2D");
    options["transformer_layers_per_block"].push_back(block_counts(level.down_depths));
    heads.push_back(level.heads);
    resnets.push_back(std::ssize(level.down_depths));
  }
  options["attention_head_dim"] = one_or_each(heads);
  options["layers_per_block"] = one_or_each(resnets);
  // The middle takes its count from the last level.
  if (const Depths& last = config.levels.back().down_depths; !attends(last)) {
    options["transformer_layers_per_block"].back() = block_counts({config.middle_depth});
  } else if (config.middle_depth != 0 && config.middle_depth != last.front()) {
    refuse_arrangement();
  }
  if (config.added_width > 0) {
    options["addition_embed_type"] = "text_time";
    options["addition_time_embed_dim"] = size_id_width(model);
    options["projection_class_embeddings_input_dim"] = config.added_width;
  }
  return options;
}

json unet_json(const DiffusionModel& model) {
  const UNetConfig& config = model.unet.config;
  json options = way_down(config, model);
  options["out_channels"] = latent_channels;
  options["sample_size"] = model.resolution / model.vae.config.pixels_per_latent();
  for (const UNetLevel& level : std::views::reverse(config.levels)) {
    options["up_block_types"].push_back(attends(level.up_depths) ? "CrossAttnUpBlock2D" : "UpBlock2D");
    options["reverse_transformer_layers_per_block"].push_back(block_counts(level.up_depths));
  }
  return described("UNet2DConditionModel", options);
}

json vae_json(const DiffusionModel& model) {
  const VaeConfig& config = model.vae.config;
  const auto for_each_level = [&](const char* type) {
    return std::vector<std::string>(config.channels.size(), type);
  };
  return described("AutoencoderKL", {{"in_channels", 3},
                                     {"out_channels", 3},
                                     {"latent_channels", latent_channels},
                                     {"block_out_channels", config.channels},
                                     {"down_block_types", for_each_level("DownEncoderBlock2D")},
                                     {"up_block_types", for_each_level("UpDecoderBlock2D")},
                                     {"layers_per_block", config.resnets},
                                     {"norm_num_groups", config.groups},
                                     {"sample_size", model.resolution},
                                     {"scaling_factor", config.latent_scale}});
}

const char* clip_class(const ClipConfig& config) {
  return config.pooled_width > 0 ? "CLIPTextModelWithProjection" : "CLIPTextModel";
}

json clip_json(const ClipConfig& config) {
  return {{"architectures", {clip_class(config)}},
          {"model_type", "clip_text_model"},
          {"vocab_size", config.vocabulary},
          {"max_position_embeddings", clip_positions},
          {"hidden_size", config.width},
          {"intermediate_size", config.hidden_width},
          {"projection_dim", config.pooled_width > 0 ? config.pooled_width : config.width},
          {"num_attention_heads", config.heads},
          {"num_hidden_layers", config.blocks},
          {"hidden_act", name_of(config.activation)},
          {"bos_token_id", clip_end_id - 1},
          {"eos_token_id", clip_end_id},
          {"pad_token_id", config.pad_id}};
}

// A distilled model needs the sampler that it came with.
json scheduler_json(const DiffusionModel& model) {
  const std::string prediction = model.prediction == Prediction::v ? "v_prediction" : "epsilon";
  const fs::path source = source_folder(model);
  json own = source.empty() ? json::object() : without_local_paths(json_if_present(source / scheduler_path));
  if (own.value("_class_name", json()).is_string() &&
      own.value("prediction_type", json("epsilon")) == prediction &&
      own.value("rescale_betas_zero_snr", json(false)) == model.zero_terminal_snr) {
    return own;
  }
  return described("EulerDiscreteScheduler",
                   {{"beta_start", 0.00085},
                    {"beta_end", 0.012},
                    {"beta_schedule", "scaled_linear"},
                    {"num_train_timesteps", 1000},
                    {"prediction_type", prediction},
                    {"rescale_betas_zero_snr", model.zero_terminal_snr},
                    {"steps_offset", 1},
                    {"timestep_spacing", model.zero_terminal_snr ? "trailing" : "leading"}});
}

}  // namespace

std::map<std::string, json> pipeline_configs(const DiffusionModel& model) {
  std::map<std::string, json> configs = {{"unet/config.json", unet_json(model)},
                                         {"vae/config.json", vae_json(model)},
                                         {scheduler_path, scheduler_json(model)}};
  const bool sdxl = model.version == Version::sdxl;
  json index = described(sdxl ? "StableDiffusionXLPipeline" : "StableDiffusionPipeline", json::object());
  for (const auto& [path, config] : configs) {
    index[fs::path(path).parent_path().string()] = json::array({"diffusers", config.at("_class_name")});
  }
  for (std::size_t place = 0; place < model.text_encoders.size(); ++place) {
    const ClipConfig& config = model.text_encoders[place].config;
    configs[text_encoder_name(place) + "/config.json"] = clip_json(config);
    index[text_encoder_name(place)] = json::array({"transformers", clip_class(config)});
    index[tokenizer_name(place)] = json::array({"transformers", "CLIPTokenizer"});
  }
  if (!sdxl) {
    index["safety_checker"] = index["feature_extractor"] = json::array({nullptr, nullptr});
    index["requires_safety_checker"] = false;
  }
  configs["model_index.json"] = index;
  return configs;
}

json controlnet_json(const ControlNetConfig& config, const DiffusionModel& model) {
  json options = way_down(config.encoder, model);
  if (options["layers_per_block"].is_array() || options["mid_block_type"].is_null()) refuse_arrangement();
  options["conditioning_embedding_out_channels"] = config.hint_widths;
  return described("ControlNetModel", options);
}

std::string tokenizer_name(std::size_t index) {
  return replace_all(text_encoder_name(index), "text_encoder", "tokenizer");
}

fs::path source_folder(const DiffusionModel& model) {
  return fs::is_directory(model.unet.origin) ? model.unet.origin.parent_path() : fs::path();
}

}  // namespace halftune::stable_diffusion
