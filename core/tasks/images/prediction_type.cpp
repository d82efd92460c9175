#include "tasks/images/prediction_type.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <mutex>

#include "device/device.h"
#include "nn/noise.h"
#include "tasks/images/conditioning.h"
#include "tasks/images/noise_schedule.h"
#include "tasks/job.h"

namespace halftune {
namespace {

// At the last timestep the input is nearly all noise. A model that predicts epsilon repeats it, and one that
// predicts v answers with an image, which holds at most 7% of it. A random model's answer holds none either,
// but only a trained one finds light noise on a flat image.
std::optional<Prediction> prediction_from_passes(const DiffusionModel& model) {
  constexpr std::int64_t side = 16;
  constexpr std::int64_t light_noise = 200;
  constexpr double least_likeness = 0.5;
  constexpr double least_share = 0.3;
  const c10::NoGradGuard no_grad;
  const PrecisionPlan fp32 = PrecisionPlan::uniform({"unet"}, Precision::fp32, "");
  ModelLoader loader{model, fp32, at::kMeta};
  // This names a missing or misshapen tensor.
  loader.unet();
  // With its last layer at zero, as it starts, a UNet gives the same answer to everything.
  if (!view_of(model.unet.tensors.at("conv_out.weight")).to(at::kFloat).any().item<bool>())
    return std::nullopt;
  loader.device = at::kCPU;
  loader.tuned = {"unet"};
  const UNet unet = loader.unet();

  UNetCondition no_text{.context = at::zeros({1, clip_positions, model.unet.config.context_width})};
  if (const std::int64_t pooled = model.text_encoders.back().config.pooled_width; pooled > 0) {
    no_text.pooled = at::zeros({1, pooled});
    no_text.size_ids = size_ids({1024, 1024}, {}, {1024, 1024});
  }
  const at::Tensor noise = normal_noise({1, latent_channels, side, side}, 0);
  const NoiseSchedule schedule(Prediction::epsilon, /*zero_terminal_snr=*/false);
  const auto finds_noise = [&](std::int64_t timestep) {
    const at::Tensor answer = unet(schedule.noisy(at::zeros_like(noise), noise, timestep),
                                   at::full({1}, static_cast<double>(timestep), at::kFloat), no_text, {});
    // Each channel's mean is the model's idea of the image's colour.
    const at::Tensor detail = answer - answer.mean({2, 3}, /*keepdim=*/true);
    const auto share = ((detail * noise).sum() / noise.square().sum()).item<double>();
    return share > least_share &&
           at::cosine_similarity(detail.flatten(), noise.flatten(), 0).item<double>() > least_likeness;
  };
  if (finds_noise(NoiseSchedule::length - 1)) return Prediction::epsilon;
  return finds_noise(light_noise) ? std::optional(Prediction::v) : std::nullopt;
}

}  // namespace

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

}  // namespace halftune
