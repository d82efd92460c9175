#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "base/bounded_json.h"
#include "families/stable_diffusion/files/layouts.h"
#include "families/stable_diffusion/files/names.h"
#include "formats/config_ledger.h"
#include "formats/tensor_file.h"
#include "formats/vae_file.h"
#include "formats/vae_names.h"

namespace halftune::stable_diffusion {
namespace {

constexpr const char* unet_prefix = "model.diffusion_model.";
constexpr std::int64_t sd2_text_blocks = 23;

// Moves the tensors under the first prefix that has any out of the table.
TensorTable take(TensorTable& tensors, std::initializer_list<std::string> prefixes) {
  for (const std::string& prefix : prefixes) {
    TensorTable part = tensors_under(tensors, prefix);
    for (const auto& [name, tensor] : part) tensors.erase(prefix + name);
    if (!part.empty()) return part;
  }
  return {};
}

// EMA copies, markers and noise-schedule buffers: expected, and not needed.
bool is_leftover(const std::string& name) {
  static const std::vector<std::string> buffers = split(
      "v_pred ztsnr betas alphas_cumprod alphas_cumprod_prev sqrt_alphas_cumprod "
      "sqrt_one_minus_alphas_cumprod "
      "log_one_minus_alphas_cumprod sqrt_recip_alphas_cumprod sqrt_recipm1_alphas_cumprod posterior_variance "
      "posterior_log_variance_clipped posterior_mean_coef1 posterior_mean_coef2 logvar lvlb_weights",
      ' ');
  return name.starts_with("model_ema.") || name.starts_with("denoiser.") || name.ends_with("logit_scale") ||
         name.ends_with("text_projection") || std::ranges::count(buffers, name) > 0;
}

Version version_of(const TensorTable& unet, const nlohmann::json& stated) {
  if (stated.contains("family")) {
    if (const auto version = parse_choice<Version>(stated["family"].get<std::string>())) return *version;
    throw InputError("halftune.config names the unknown family ", stated["family"].dump(), ".");
  }
  if (const auto version = version_by_width(context_width_of(unet))) return *version;
  throw InputError("has a non-standard size, and no halftune.config metadata that describes it.");
}

void apply_stated(const nlohmann::json& stated, DiffusionModel& model) {
  using Pointer = nlohmann::json::json_pointer;
  const auto read = [&](const std::string& where, auto& field) {
    field = stated.value(Pointer(where), field);
  };
  read("/unet/groups", model.unet.config.groups);
  read("/vae/groups", model.vae.config.groups);
  read("/vae/latent_scale", model.vae.config.latent_scale);
  if (stated.contains(Pointer("/unet/heads"))) set_heads(model.unet.config, stated["unet"]["heads"]);
  for (std::size_t index = 0; index < model.text_encoders.size(); ++index) {
    ClipConfig& config = model.text_encoders[index].config;
    std::string activation = name_of(config.activation);
    read(concat("/text_encoders/", index, "/heads"), config.heads);
    read(concat("/text_encoders/", index, "/blocks"), config.blocks);
    read(concat("/text_encoders/", index, "/activation"), activation);
    config.activation = clip_activation(activation);
  }
  std::vector<std::string> unknown = unknown_keys(stated, "family unet vae text_encoders");
  const auto review = [&](const nlohmann::json& part, const char* known) {
    std::ranges::copy(unknown_keys(part, known), std::back_inserter(unknown));
  };
  review(stated.value("unet", nlohmann::json()), "heads groups");
  review(stated.value("vae", nlohmann::json()), "groups latent_scale");
  for (const auto& encoder : stated.value("text_encoders", nlohmann::json()))
    review(encoder, "heads blocks activation");
  model.warnings = unknown_key_warnings(model.path, unknown);
}

// What apply_stated reads.
nlohmann::json statement_of(const DiffusionModel& model) {
  nlohmann::json stated = {
      {"family", name_of(model.version)},
      {"unet", {{"groups", model.unet.config.groups}}},
      {"vae", {{"groups", model.vae.config.groups}, {"latent_scale", model.vae.config.latent_scale}}}};
  for (const UNetLevel& level : model.unet.config.levels) stated["unet"]["heads"].push_back(level.heads);
  for (const auto& encoder : model.text_encoders) {
    stated["text_encoders"].push_back({{"heads", encoder.config.heads},
                                       {"blocks", encoder.config.blocks},
                                       {"activation", name_of(encoder.config.activation)}});
  }
  return stated;
}

// Whether its shapes alone would give the same model.
bool is_standard(const DiffusionModel& model) {
  if (version_by_width(model.unet.config.context_width) != model.version) return false;
  DiffusionModel inferred{.version = model.version};
  inferred.unet.config = unet_config_of(model.unet.tensors, model.version);
  inferred.vae.config = vae_config_of(model.vae.tensors, usual_latent_scale(model.version));
  for (std::size_t index = 0; index < model.text_encoders.size(); ++index) {
    ClipConfig& config = inferred.text_encoders.emplace_back().config;
    config = clip_config_of(model.text_encoders[index].tensors, model.version, index);
    if (model.version == Version::sd2) config.blocks = sd2_text_blocks;
  }
  return statement_of(inferred) == statement_of(model);
}

void take_text_encoders(TensorTable& rest, DiffusionModel& model) {
  std::vector<TensorTable> encoders;
  if (model.version == Version::sd2) {
    encoders.push_back(take(rest, {"cond_stage_model.model.", "conditioner.embedders.0.model.",
                                   "cond_stage_model.transformer."}));
  } else {
    encoders.push_back(take(rest, {"conditioner.embedders.0.transformer.", "cond_stage_model.transformer."}));
  }
  if (model.version == Version::sdxl) encoders.push_back(take(rest, {"conditioner.embedders.1.model."}));

  for (std::size_t index = 0; index < encoders.size(); ++index) {
    if (encoders[index].empty()) {
      throw InputError("has no ", text_encoder_name(index), ". Use the complete checkpoint.");
    }
    auto& encoder = model.text_encoders.emplace_back(model.path, canonical_clip(encoders[index]));
    encoder.config = clip_config_of(encoder.tensors, model.version, index);
    // SD2 stops before the last of 24 blocks, which some files leave out.
    if (model.version == Version::sd2) {
      encoder.config.blocks = std::min(encoder.config.blocks, sd2_text_blocks);
    }
  }
}

// Whether a YAML file of the model's name says v-prediction, as A1111 reads it. Unset if there is none.
std::optional<bool> yaml_says_v(fs::path path) {
  if (!fs::is_regular_file(path.replace_extension(".yaml"))) return std::nullopt;
  const std::map<std::string_view, double> schedule = {
      {"linear_start", 0.00085}, {"linear_end", 0.012}, {"timesteps", 1000}};
  bool v = false;
  for (const std::string& line : split(read_file(path), '\n')) {
    const auto sides = split(split(line, '#').front(), ':');
    if (sides.size() != 2) continue;
    const std::string_view key = trim(sides[0]);
    const std::string value = replace_all(replace_all(std::string(trim(sides[1])), "\"", ""), "'", "");
    const bool is_type = key == "parameterization";
    v |= is_type && value == "v";
    double number = 0;
    std::from_chars(value.data(), value.data() + value.size(), number);
    if (is_type ? value != "v" && value != "eps" : schedule.contains(key) && number != schedule.at(key)) {
      throw InputError("the YAML file beside it has ", key, ": ", value,
                       ", which is not supported. Use a model ",
                       "with Stable Diffusion's own noise process.");
    }
  }
  return v;
}

// SD2's two kinds have the same shapes, but this bias spreads wider in the v-prediction ones.
bool weights_look_like_v(const StoredTensor& bias) {
  const std::vector<double> values = bias.values();
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  const double mean_square = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count;
  return std::sqrt(mean_square - mean * mean) > 0.09;
}

void detect_prediction(const TensorFile& file, DiffusionModel& model) {
  const auto decide = [&](bool v, const std::string& evidence) {
    model.prediction = v ? Prediction::v : Prediction::epsilon;
    model.prediction_evidence = evidence;
  };
  const auto yaml = yaml_says_v(model.path);
  const auto declared = file.metadata.find("modelspec.prediction_type");
  const auto bias =
      file.tensors.find(concat(unet_prefix, "output_blocks.11.1.transformer_blocks.0.norm1.bias"));
  // SDXL's stock YAML is silent on the matter, and is often copied beside v-prediction models.
  if (yaml && (*yaml || !file.tensors.contains("v_pred"))) {
    decide(*yaml, "the YAML file beside it");
    model.prediction_stated = *yaml || model.version != Version::sdxl;
  } else if (file.tensors.contains("v_pred")) {
    decide(true, "its v_pred marker");
  } else if (declared != file.metadata.end()) {
    if (!declared->second.starts_with("v") && !declared->second.starts_with("eps")) {
      throw InputError("its modelspec.prediction_type is \"", declared->second,
                       "\", which is not supported. Use an epsilon or v-prediction model.");
    }
    decide(declared->second.starts_with("v"), "its metadata");
  } else if (model.version == Version::sd2 && bias != file.tensors.end()) {
    decide(weights_look_like_v(bias->second), "a guess from its weights");
    model.prediction_stated = false;
    model.prediction_guessed = true;
  } else {
    decide(false, "the default");
    model.prediction_stated = false;
  }
  model.zero_terminal_snr = file.tensors.contains("ztsnr");
}

}  // namespace

Metadata single_file_metadata(const DiffusionModel& model) {
  Metadata metadata = model_spec(model);
  metadata["modelspec.implementation"] = model.version == Version::sdxl ? "sgm" : "ldm";
  metadata["modelspec.resolution"] = concat(model.resolution, "x", model.resolution);
  if (model.prediction_guessed) metadata.erase("modelspec.prediction_type");
  if (!is_standard(model)) metadata["halftune.config"] = statement_of(model).dump();
  return metadata;
}

DiffusionModel open_single_file(const fs::path& path, const TensorFile& file) {
  TensorTable rest = blaming(path, [&] { return with_scales(file); });
  // A stray one under another family's prefix would pass for a text encoder.
  std::erase_if(rest, [](const auto& entry) { return entry.first.ends_with("position_ids"); });
  DiffusionModel model{.path = path, .unet = {path}};
  model.unet.tensors = blaming(path, [&] { return unet_from_ldm(take(rest, {unet_prefix})); });
  const TensorTable& unet = model.unet.tensors;

  const auto input = unet.find("conv_in.weight");
  if (input == unet.end() || input->second.shape.size() != 4) {
    refuse_as_model(path, "an incomplete checkpoint");
  }
  const std::int64_t context_width = blaming(path, [&] { return context_width_of(unet); });
  if (const auto variant = unsupported_unet(input->second.shape[1], context_width); !variant.empty()) {
    refuse_as_model(path, variant);
  }
  const auto entry = file.metadata.find("halftune.config");
  const auto stated =
      blaming(path, [&] { return parse_bounded_json(entry == file.metadata.end() ? "{}" : entry->second); });
  model.version = blaming(path, [&] { return version_of(unet, stated); });
  if (model.version != Version::sdxl && has_prefix(unet, "add_embedding.")) {
    refuse_as_model(path, "an unCLIP model");
  }

  blaming(path, [&] {
    model.unet.config = unet_config_of(unet, model.version);
    model.vae = {path, canonical_vae(take(rest, {"first_stage_model.", "vae."}))};
    if (!has_prefix(model.vae.tensors, "encoder.") || !has_prefix(model.vae.tensors, "decoder.")) {
      model.vae.tensors.clear();
    }
    if (!model.vae.tensors.empty())
      model.vae.config = vae_config_of(model.vae.tensors, usual_latent_scale(model.version));
    take_text_encoders(rest, model);
    apply_stated(stated, model);
    detect_prediction(file, model);
  });
  // Only for a non-standard model: ordinary merges inherit this entry from whatever they started as.
  if (const auto size = file.metadata.find("modelspec.resolution");
      !stated.empty() && size != file.metadata.end()) {
    model.resolution = std::min(std::strtol(size->second.c_str(), nullptr, 10), 4096L) / 8 * 8;
  }
  for (auto& encoder : model.text_encoders) {
    if (model.version == Version::sd2) {
      const std::string last_block = concat("text_model.encoder.layers.", encoder.config.blocks, ".");
      for (auto& [name, tensor] : take(encoder.tensors, {last_block})) {
        model.spare_text_tensors[last_block + name] = std::move(tensor);
      }
      model.spare_text_tensors.insert(encoder.tensors.extract("text_projection.weight"));
    }
    if (encoder.config.pooled_width == 0) encoder.tensors.erase("text_projection.weight");
  }
  for (const auto& [name, tensor] : rest) {
    if (!is_leftover(name)) model.stray_names.push_back(name);
  }
  return model;
}

}  // namespace halftune::stable_diffusion
