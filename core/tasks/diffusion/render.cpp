#include "tasks/diffusion/render.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "tasks/diffusion/sampler.h"

namespace halftune {
namespace {

constexpr std::int64_t decode_tile_side = 64;

// Seams are a worse price than a little more memory, so slightly larger pictures are decoded whole.
constexpr std::int64_t largest_whole_decode = decode_tile_side * decode_tile_side * 3 / 2;

// The negative prompt shares a batch with the prompt where their lengths allow.
std::vector<UNetCondition> guidance_batches(const RenderRequest& request, at::Device device) {
  UNetCondition prompt = request.prompt;
  UNetCondition negative = request.negative;
  prompt.size_ids = negative.size_ids = size_ids(request.size, {}, request.size);
  if (request.guidance == 1) return {batch_conditions({prompt}, device)};
  if (prompt.context.sizes() == negative.context.sizes()) {
    return {batch_conditions({prompt, negative}, device)};
  }
  return {batch_conditions({prompt}, device), batch_conditions({negative}, device)};
}

}  // namespace

RenderRequest render_request(const PreviewSettings& settings, std::int64_t resolution) {
  return {.size = {settings.width.value_or(resolution), settings.height.value_or(resolution)},
          .sampler = settings.sampler,
          .steps = settings.steps,
          .guidance = settings.guidance,
          .seed = static_cast<std::uint64_t>(settings.seed)};
}

at::Tensor render_latents(const ModelLoader& loader, const UNet& unet, const Pass& pass,
                          const RenderRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  const std::vector<UNetCondition> batches = guidance_batches(request, loader.device);
  std::int64_t done = 0;
  const auto predict = [&](const at::Tensor& latents, double timestep) {
    channel.throw_if_stopping();
    std::vector<at::Tensor> outputs;
    for (const UNetCondition& batch : batches) {
      const at::Tensor copies = latents.to(loader.device).repeat({batch.context.size(0), 1, 1, 1});
      outputs.push_back(steered_prediction(unet, request.steering, copies,
                                           at::full({copies.size(0)}, timestep, copies.options()), batch,
                                           pass));
    }
    const auto sides = at::cat(outputs).cpu().split(1);
    if (request.reports_progress) channel.report(ProgressEvent{"drawing", ++done, request.steps});
    return sides.size() == 1 ? sides[0] : sides[1] + request.guidance * (sides[0] - sides[1]);
  };
  const std::int64_t factor = loader.model.vae.config.pixels_per_latent();
  return run_sampler(
      request.sampler, {loader.model.prediction, loader.model.zero_terminal_snr}, request.steps,
      {1, latent_channels, request.size.height / factor, request.size.width / factor}, request.seed, predict);
}

Image decode_picture(const ModelLoader& loader, const VaeDecoder& decoder, const at::Tensor& latents) {
  const c10::NoGradGuard no_grad;
  if (!latents.isfinite().all().item<bool>()) {
    throw RunError("The UNet gave NaN or infinite values. Set precision.base to \"bf16\" or \"fp32\".");
  }
  const at::Tensor input = latents.to(loader.device);
  const bool whole = latents.size(2) * latents.size(3) <= largest_whole_decode;
  const at::Tensor pixels = whole ? decoder(input).cpu() : decoder.tiled(input, decode_tile_side);
  if (!pixels.isfinite().all().item<bool>()) {
    throw RunError("The VAE gave NaN or infinite values. Keep it in fp32, or set model.vae to another.");
  }
  const at::Tensor bytes =
      ((pixels[0].clamp(-1, 1) + 1) * 127.5).round().to(at::kByte).permute({1, 2, 0}).contiguous();
  const auto* first = bytes.const_data_ptr<std::uint8_t>();
  return {{pixels.size(3), pixels.size(2)}, {first, first + bytes.numel()}};
}

}  // namespace halftune
