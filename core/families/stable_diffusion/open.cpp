#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <mutex>

#include "device/device.h"
#include "families/stable_diffusion/stored.h"
#include "nn/noise.h"

namespace halftune::stable_diffusion {
namespace {

// At the last timestep the input is nearly all noise. A model that predicts epsilon repeats it, and one that
// predicts v answers with an image, which holds at most 7% of it. A random model's answer holds none either,
// but only a trained one finds light noise on a flat image.
std::optional<Prediction> prediction_from_passes(const DiffusionModel& model) {
  constexpr std::int64_t side = 16;
  constexpr double light_noise = 200;
  constexpr double least_likeness = 0.5;
  constexpr double least_share = 0.3;
  const c10::NoGradGuard no_grad;
  const Networks networks(model);
  const auto load = [&](const Weights::Fetch& fetch, at::Device device) {
    const auto fp32 = PrecisionPlan::uniform({"unet"}, Precision::fp32, "");
    return networks.denoiser([&](const std::string& name) { return Weights(name, fetch, fp32, device); }, {});
  };
  // This names a missing or misshapen tensor.
  load(fetch_stored(model.unet.origin, model.unet.tensors), at::kMeta);
  // With its last layer at zero, as it starts, a UNet gives the same answer to everything.
  if (!view_of(model.unet.tensors.at("conv_out.weight")).to(at::kFloat).any().item<bool>())
    return std::nullopt;
  const Predict predict = load(fetch_in_place(model.unet.tensors), at::kCPU);

  Condition no_text = networks.placement({1024, 1024}, {}, {1024, 1024});
  no_text["context"] = at::zeros({1, clip_positions, model.unet.config.context_width});
  no_text["pooled"] = at::zeros({1, model.text_encoders.back().config.pooled_width});
  const at::Tensor noise = normal_noise({1, latent_channels, side, side}, 0);
  const auto process = make_ddpm(Prediction::epsilon, /*zero_terminal_snr=*/false);
  const auto finds_noise = [&](double timestep) {
    const at::Tensor answer = predict(process->noisy(at::zeros_like(noise), noise, timestep),
                                      at::full({1}, timestep, at::kFloat), no_text, {});
    // Each channel's mean is the model's idea of the image's colour.
    const at::Tensor detail = answer - answer.mean({2, 3}, /*keepdim=*/true);
    const auto share = ((detail * noise).sum() / noise.square().sum()).item<double>();
    return share > least_share &&
           at::cosine_similarity(detail.flatten(), noise.flatten(), 0).item<double>() > least_likeness;
  };
  if (finds_noise(TimestepRange().end - 1)) return Prediction::epsilon;
  return finds_noise(light_noise) ? std::optional(Prediction::v) : std::nullopt;
}

// Unset if the model removes no noise.
std::optional<Prediction> measure_prediction(const DiffusionModel& model) {
  // The studio opens the model again after every edit.
  static std::mutex mutex;
  static std::map<std::string, std::optional<Prediction>> measured;
  const std::string key = fingerprint(model.unet.tensors, fingerprinted_bytes);
  const std::scoped_lock lock(mutex);
  if (!measured.contains(key)) {
    measured.emplace(key, prediction_from_passes(model));
    evict(model.unet.tensors);
    release_spare_memory(at::kCPU);
  }
  return measured.at(key);
}

// A prediction type that nothing states is measured. But a run keeps the one that it began with.
void settle_prediction(DiffusionModel& model, const OpenRequest& request) {
  const std::optional<Prediction> measured = measure_prediction(model);
  if (measured) {
    model.prediction = *measured;
    model.prediction_evidence = "a pass at high noise";
    model.prediction_guessed = false;
  }
  ModelSummary other = summary_of(model);
  other.prediction = model.prediction == Prediction::v ? Prediction::epsilon : Prediction::v;
  if (!request.is_of_run || !request.is_of_run(other, components_of(model))) return;
  model.prediction = other.prediction;
  model.prediction_evidence = "the run's checkpoints";
  if (!measured) return;
  model.warnings.push_back(
      concat(model.path.string(), ": predicts ", name_of(*measured), ", but this run began with ",
             name_of(model.prediction),
             " and keeps it. For a sound result, start a new run under another output.name."));
}

void apply_clip_skip(ClipConfig& text, std::int64_t clip_skip) {
  if (clip_skip == 1) return;
  if (text.penultimate) {
    throw InputError("model.clip_skip is not for SDXL, which always leaves out the last block. Remove it.");
  }
  if (clip_skip > text.blocks) {
    throw InputError("model.clip_skip is ", clip_skip, ", but the text encoder has ", text.blocks,
                     " blocks. Lower it.");
  }
  text.skipped_blocks = clip_skip - 1;
}

}  // namespace

OpenModel open(const OpenRequest& request) {
  const ModelSettings& settings = request.settings;
  const auto settle = [&](DiffusionModel& opened) { settle_prediction(opened, request); };
  DiffusionModel model = open_diffusion_model(
      request.files, {settings.vae, settings.prediction, settings.zero_terminal_snr, settle});
  model.path = request.name;
  apply_clip_skip(model.text_encoders.front().config, settings.clip_skip);
  return std::make_unique<Stored>(std::move(model));
}

}  // namespace halftune::stable_diffusion
