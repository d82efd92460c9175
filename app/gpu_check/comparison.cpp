#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <iomanip>
#include <iostream>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/random_task.h"
#include "app/gpu_check/random_text_task.h"
#include "models/clip.h"
#include "models/vae.h"
#include "nn/noise.h"

namespace halftune {
namespace {

void add_encoder_results(NamedTensors& results, Precision precision, at::Device device) {
  const c10::NoGradGuard no_grad;
  const auto plan = PrecisionPlan::uniform({"text_encoder", "vae"}, precision, "");
  const ClipConfig clip{.vocabulary = clip_end_id + 1,
                        .width = 128,
                        .hidden_width = 512,
                        .heads = 2,
                        .blocks = 3,
                        .pooled_width = 64};
  const at::Tensor ids = at::randint(clip_end_id, {2, clip_positions}, seeded_generator(1), at::kLong);
  ids.select(1, 20).fill_(clip_end_id);
  const ClipOutput text =
      ClipTextEncoder(Weights("text_encoder", fetch_random(2), plan, device), clip)(ids, {});
  results["text states"] = text.states;
  results["pooled text"] = text.pooled;

  const VaeConfig vae{.channels = {64, 128}, .resnets = 1, .latent_scale = 0.13025};
  const Weights weights("vae", fetch_random(3), plan, device);
  results["VAE latents"] = VaeEncoder(weights, vae)(normal_noise({1, 3, 64, 72}, 4).to(device)).mean;
  results["VAE picture"] = VaeDecoder(weights, vae).tiled(normal_noise({1, 4, 32, 40}, 5).to(device), 32);
}

at::Tensor first_gradients(Task& task, Precision precision) {
  Channel channel;
  const double scale = usual_step(precision).scaler.factor();
  (task.loss({1, 0}, channel).share * scale).backward();
  std::vector<at::Tensor> gradients = task.trainables().gradients();
  for (at::Tensor& gradient : gradients) gradient = gradient.flatten() / scale;
  task.trainables().clear_gradients();
  return at::cat(gradients);
}

void take_five_steps(Task& task, Precision precision) {
  Channel channel;
  Stepper stepper(task, usual_step(precision));
  for (int step = 0; step < 5; ++step) stepper.step(channel);
}

void add_training_results(NamedTensors& results, Precision precision, at::Device device, bool recompute) {
  Channel channel;
  RandomTask task({small_unet_config(), 32, precision, device, recompute, /*adapt_every_layer=*/true});
  task.prepare(channel);
  results["UNet output"] = task.prediction(1);
  results["UNet LoRA gradients"] = first_gradients(task, precision);
  take_five_steps(task, precision);
  results["UNet after 5 steps"] = task.prediction(1);

  RandomTextTask text({small_language_config(), {1, 30, 131}, precision, device, recompute, /*dropout=*/0.1});
  text.prepare(channel);
  results["Llama logits"] = text.logits(1);
  results["Llama cached logits"] = text.cached_logits(1);
  results["Llama LoRA gradients"] = first_gradients(text, precision);
  take_five_steps(text, precision);
  results["Llama after 5 steps"] = text.logits(1);
}

NamedTensors results_on(at::Device device, Precision precision, bool recompute) {
  NamedTensors results;
  add_encoder_results(results, precision, device);
  add_training_results(results, precision, device, recompute);
  return on_host(results);
}

double relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  return ((actual.to(at::kDouble) - expected).norm() / expected.norm()).item<double>();
}

}  // namespace

bool compare_with_cpu(c10::Device device) {
  const NamedTensors expected = results_on(at::kCPU, Precision::fp32, /*recompute=*/false);
  bool passed = true;
  // In half precision, ten times the format's rounding error.
  for (const auto& [precision, tolerance] :
       {std::pair{Precision::fp32, 1e-4}, {Precision::fp16, 10 * 0x1p-11}, {Precision::bf16, 10 * 0x1p-8}}) {
    for (const auto& [name, actual] : results_on(device, precision, /*recompute=*/true)) {
      const double error = relative_error(actual, expected.at(name));
      passed = passed && error <= tolerance;
      std::cout << concat(error <= tolerance ? "ok    " : "FAIL  ", name_of(precision), " ", std::left,
                          std::setw(22), name, std::scientific, std::setprecision(1), "error ", error,
                          ", at most ", tolerance, "\n")
                << std::flush;
    }
  }
  return passed;
}

}  // namespace halftune
