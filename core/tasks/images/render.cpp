#include "tasks/images/render.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "device/cuda_facts.h"
#include "device/out_of_memory.h"
#include "tasks/images/sampler.h"

namespace halftune {
namespace {

// The negative prompt shares a batch with the prompt where their lengths allow.
std::vector<UNetCondition> guidance_batches(const RenderRequest& request, const PreviewPlan& plan,
                                            at::Device device) {
  UNetCondition prompt = request.prompt;
  UNetCondition negative = request.negative;
  prompt.size_ids = negative.size_ids = size_ids(request.size, {}, request.size);
  if (request.guidance == 1) return {batch_conditions({prompt}, device)};
  if (!plan.prompts_apart && prompt.context.sizes() == negative.context.sizes()) {
    return {batch_conditions({prompt, negative}, device)};
  }
  return {batch_conditions({prompt}, device), batch_conditions({negative}, device)};
}

OutOfMemory image_too_large(Shortage shortage) {
  return OutOfMemory(shortage, "Ask for a smaller image, or close other programs.");
}

// On the CPU.
at::Tensor decoded(const VaeDecoder& decoder, const at::Tensor& latents, at::Device device,
                   PreviewPlan& plan) {
  const std::int64_t area = latents.size(2) * latents.size(3);
  std::optional<Shortage> shortage;
  for (const std::int64_t side : decode_tile_sides) {
    const PreviewPlan rung{plan.prompts_apart, std::min(side, plan.tile_side)};
    // That would be the same work again.
    if (shortage && (side >= plan.tile_side || rung.decodes_whole(area))) continue;
    at::Tensor pixels;
    shortage = attempt(device, [&] {
      const at::Tensor input = latents.to(device);
      pixels = rung.decodes_whole(area) ? decoder(input).cpu() : decoder.tiled(input, rung.tile_side);
    });
    if (shortage) continue;
    plan = rung;
    return pixels;
  }
  throw image_too_large(*shortage);
}

}  // namespace

RenderRequest render_request(const PreviewSettings& settings, std::int64_t resolution) {
  return {.size = {settings.width.value_or(resolution), settings.height.value_or(resolution)},
          .sampler = settings.sampler,
          .steps = settings.steps,
          .guidance = settings.guidance,
          .seed = static_cast<std::uint64_t>(settings.seed)};
}

void encode_prompts(RenderRequest& request, const ModelLoader& loader, const CaptionTokenizer& tokenizer,
                    std::string_view prompt, std::string_view negative, const Pass& pass) {
  const TextEncoders encoders = loader.text_encoders();
  request.prompt = encode_texts(loader.model, encoders, {tokenizer.encode(prompt)}, pass);
  request.negative = encode_texts(loader.model, encoders, {tokenizer.encode(negative)}, pass);
}

at::Tensor render_latents(const ModelLoader& loader, const UNet& unet, const Pass& pass,
                          const RenderRequest& request, PreviewPlan& plan, Channel& channel) {
  const c10::NoGradGuard no_grad;
  std::vector<UNetCondition> batches = guidance_batches(request, plan, loader.device);
  std::vector<at::Tensor> sides;
  const auto try_to_predict = [&](const at::Tensor& latents, double timestep) {
    return attempt(loader.device, [&] {
      std::vector<at::Tensor> outputs;
      for (const UNetCondition& batch : batches) {
        const at::Tensor copies = latents.to(loader.device).repeat({batch.context.size(0), 1, 1, 1});
        outputs.push_back(steered_prediction(unet, request.steering, copies,
                                             at::full({copies.size(0)}, timestep, copies.options()), batch,
                                             pass));
      }
      sides = at::cat(outputs).cpu().split(1);
    });
  };
  std::int64_t done = 0;
  const auto predict = [&](const at::Tensor& latents, double timestep) {
    channel.throw_if_stopping();
    std::optional<Shortage> shortage = try_to_predict(latents, timestep);
    if (shortage && batches.front().context.size(0) > 1) {
      batches = guidance_batches(request, {.prompts_apart = true}, loader.device);
      shortage = try_to_predict(latents, timestep);
      plan.prompts_apart = !shortage;
    }
    if (shortage) throw image_too_large(*shortage);
    if (request.reports_progress) channel.report(ProgressEvent{"drawing", ++done, request.steps});
    return sides.size() == 1 ? sides[0] : sides[1] + request.guidance * (sides[0] - sides[1]);
  };
  const std::int64_t factor = loader.model.vae.config.pixels_per_latent();
  return run_sampler(
      request.sampler, {loader.model.prediction, loader.model.zero_terminal_snr}, request.steps,
      {1, latent_channels, request.size.height / factor, request.size.width / factor}, request.seed, predict);
}

Image decode_image(const ModelLoader& loader, const VaeDecoder& decoder, const at::Tensor& latents,
                   PreviewPlan& plan) {
  const c10::NoGradGuard no_grad;
  if (!latents.isfinite().all().item<bool>()) {
    throw RunError("The UNet gave NaN or infinite values. Set precision.base to ", wider_precisions, ".");
  }
  const at::Tensor pixels = decoded(decoder, latents, loader.device, plan);
  if (!pixels.isfinite().all().item<bool>()) {
    throw RunError("The VAE gave NaN or infinite values. Keep it in fp32, or set model.vae to another.");
  }
  const at::Tensor bytes =
      ((pixels[0].clamp(-1, 1) + 1) * 127.5).round().to(at::kByte).permute({1, 2, 0}).contiguous();
  const auto* first = bytes.const_data_ptr<std::uint8_t>();
  return {{pixels.size(3), pixels.size(2)}, {first, first + bytes.numel()}};
}

}  // namespace halftune
