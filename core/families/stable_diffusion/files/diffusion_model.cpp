#include "families/stable_diffusion/files/diffusion_model.h"

#include <algorithm>

#include "families/stable_diffusion/files/layouts.h"
#include "formats/vae_file.h"

namespace halftune::stable_diffusion {
namespace {

StoredComponent<VaeConfig> open_separate_vae(const fs::path& path, const DiffusionModel& model) {
  StoredComponent<VaeConfig> vae = open_vae(path, usual_latent_scale(model.version));
  if (!fs::is_directory(path) && !model.vae.tensors.empty()) {
    vae.config.groups = model.vae.config.groups;
    vae.config.latent_scale = model.vae.config.latent_scale;
  }
  return vae;
}

void require_divisible(const fs::path& origin, std::int64_t channels, std::int64_t parts, const char* unit) {
  if (parts > 0 && channels % parts == 0) return;
  throw InputError(origin.string(), ": ", channels, " channels cannot be split into ", parts, " ", unit,
                   ". A model of non-standard size must state these in its configuration.");
}

void require_consistent(const DiffusionModel& model) {
  if (model.vae.config.kind != VaeKind::kl) {
    throw InputError(model.vae.origin.string(), ": this VAE is for a flow-matching model. Use one for ",
                     spec_of(model.version).title, ", with ", latent_channels, " latent channels.");
  }
  const UNetConfig& unet = model.unet.config;
  for (const UNetLevel& level : unet.levels) {
    require_divisible(model.unet.origin, level.channels, level.heads, "heads");
    require_divisible(model.unet.origin, level.channels, unet.groups, "groups");
  }
  for (const std::int64_t channels : model.vae.config.channels) {
    require_divisible(model.vae.origin, channels, model.vae.config.groups, "groups");
  }
  std::int64_t text_width = 0;
  for (const auto& encoder : model.text_encoders) {
    require_divisible(encoder.origin, encoder.config.width, encoder.config.heads, "heads");
    text_width += encoder.config.width;
  }
  const std::int64_t size_features = unet.added_width - model.text_encoders.back().config.pooled_width;
  if (text_width != unet.context_width || size_features < 0 || size_features % (2 * size_id_count) != 0) {
    throw InputError(model.path.string(), ": its text encoders do not fit its UNet. Use a complete model.");
  }
  if (!(model.vae.config.latent_scale > 0)) {
    throw InputError(model.vae.origin.string(), ": the VAE's latent scale must be above 0.");
  }
}

std::int64_t standard_resolution(const DiffusionModel& model) {
  if (model.version == Version::sdxl) return 1024;
  return model.version == Version::sd2 && model.prediction == Prediction::v ? 768 : 512;
}

}  // namespace

DiffusionModel open_diffusion_model(const ModelFiles& files, const ModelRequest& request) {
  const fs::path& path = files.path;
  DiffusionModel model = files.file ? open_single_file(path, *files.file) : open_diffusers_folder(path);
  if (!request.vae.empty()) model.vae = open_separate_vae(request.vae, model);
  if (model.vae.tensors.empty()) {
    throw InputError(path.string(), ": has no complete VAE. Set model.vae to a VAE for ",
                     spec_of(model.version).title, ".");
  }
  if (request.prediction) {
    model.prediction = *request.prediction;
    model.prediction_evidence = "model.prediction";
    model.prediction_stated = true;
    model.prediction_guessed = false;
  }
  if (request.zero_terminal_snr != Switch::automatic) {
    model.zero_terminal_snr = request.zero_terminal_snr == Switch::on;
  }
  require_consistent(model);
  if (!model.prediction_stated && request.find_prediction) request.find_prediction(model);
  if (model.zero_terminal_snr && model.prediction == Prediction::epsilon) {
    throw InputError(path.string(), ": zero terminal SNR needs v-prediction. Set model.prediction = \"v\", ",
                     "or model.zero_terminal_snr = \"off\".");
  }
  if (model.resolution <= 0) model.resolution = standard_resolution(model);
  return model;
}

std::string text_encoder_name(std::size_t index) {
  return index == 0 ? "text_encoder" : concat("text_encoder_", index + 1);
}

std::int64_t size_id_width(const DiffusionModel& model) {
  return (model.unet.config.added_width - model.text_encoders.back().config.pooled_width) / size_id_count;
}

Metadata model_spec(const DiffusionModel& model, const std::string& adapter_kind) {
  std::string architecture = model.version == Version::sd1 ? "v1" : "xl-v1-base";
  if (model.version == Version::sd2) architecture = model.prediction == Prediction::v ? "v2-768-v" : "v2-512";
  return {{"modelspec.sai_model_spec", "1.0.1"},
          {"modelspec.architecture",
           concat("stable-diffusion-", architecture, adapter_kind.empty() ? "" : "/", adapter_kind)},
          {"modelspec.implementation", model.version == Version::sdxl ? "sgm" : "diffusers"},
          {"modelspec.prediction_type", name_of(model.prediction)}};
}

ModelSummary summary_of(const DiffusionModel& model) {
  return {.family = name_of(model.version),
          .title = spec_of(model.version).title,
          .prediction = model.prediction,
          .prediction_evidence = model.prediction_evidence,
          .prediction_guessed = model.prediction_guessed,
          .zero_terminal_snr = model.zero_terminal_snr,
          .resolution = model.resolution};
}

ClipActivation clip_activation(const std::string& name) {
  if (const auto activation = parse_choice<ClipActivation>(name)) return *activation;
  throw InputError("the text encoder's activation \"", name, "\" is not supported.");
}

void set_heads(UNetConfig& config, const nlohmann::json& heads) {
  for (std::size_t level = 0; level < config.levels.size(); ++level) {
    config.levels[level].heads = heads.is_array() ? heads.at(level) : heads;
  }
}

}  // namespace halftune::stable_diffusion
