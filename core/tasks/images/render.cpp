#include "tasks/images/render.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "device/cuda_facts.h"
#include "device/out_of_memory.h"
#include "device/transfer.h"
#include "nn/ops/joined_updates.h"
#include "nn/replayed.h"
#include "nn/tensor_io.h"
#include "tasks/losses.h"

namespace halftune {
namespace {

// Recording and checking a replay costs about two steps.
constexpr std::int64_t fewest_replayed_steps = 12;

// The negative prompt shares a batch with the prompt where their lengths allow.
std::vector<Condition> guidance_batches(const ModelLoader& loader, const RenderRequest& request, bool apart) {
  std::vector<Condition> sides = {request.prompt};
  if (request.guidance != 1) sides.push_back(request.negative);
  for (Condition& side : sides) {
    side.merge(loader.networks().placement(request.size, {}, request.size));
    for (std::size_t index = 0; index < request.references.size(); ++index)
      side[reference_name(index)] = request.references[index];
    side = uploaded(Batch{side}, loader.device).tensors;
  }
  const auto alike = [](const auto& one, const auto& other) {
    return one.second.sizes() == other.second.sizes();
  };
  if (!apart && std::ranges::equal(sides.front(), sides.back(), alike)) return {batched(sides)};
  return sides;
}

std::int64_t batch_size(const Condition& condition) { return condition.begin()->second.size(0); }

OutOfMemory image_too_large(Shortage shortage) {
  return OutOfMemory(shortage, "Ask for a smaller image, or close other programs.");
}

// On the CPU.
at::Tensor decoded(const ModelLoader& loader, const DecodeLatents& decode, const at::Tensor& latents,
                   PreviewPlan& plan) {
  const std::int64_t area = latents.size(2) * latents.size(3);
  std::optional<Shortage> shortage;
  for (const std::int64_t side : decode_tile_sides) {
    const PreviewPlan rung{plan.prompts_apart, std::min(side, plan.tile_side)};
    const bool whole = decodes_whole(loader.networks(), rung, area);
    // That would be the same work again.
    if (shortage && (side >= plan.tile_side || whole)) continue;
    at::Tensor pixels;
    shortage = attempt(loader.device, [&] {
      const at::Tensor input = uploaded(latents, loader.device);
      pixels = whole ? decode(input).cpu()
                     : decode_tiled(decode, input, rung.tile_side, loader.networks().pixels_per_latent);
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
          .sampling = {settings.sampler.value(), settings.steps.value(),
                       static_cast<std::uint64_t>(settings.seed)},
          .guidance = settings.guidance.value()};
}

void encode_prompts(RenderRequest& request, const ModelLoader& loader, const TokenIds& prompt,
                    const TokenIds& negative, const Pass& pass) {
  const std::vector<Condition> both =
      loader.networks().encoder_of_each_text(loader)({prompt, negative}, pass);
  request.prompt = both.front();
  request.negative = both.back();
}

at::Tensor render_latents(const ModelLoader& loader, const Predict& predict, const Pass& pass,
                          const RenderRequest& request, PreviewPlan& plan, Channel& channel) {
  const c10::NoGradGuard no_grad;
  std::vector<Condition> batches = guidance_batches(loader, request, plan.prompts_apart);
  at::Tensor control;
  RangeWatch in_fp32;
  Pass own = pass;
  own.copies = std::make_shared<HalfCopies>();
  // From the latents, and this step's and the next one's timestep.
  const auto predict_batches = [&](at::TensorList inputs) {
    std::vector<at::Tensor> outputs;
    for (Condition batch : batches) {
      const std::int64_t size = batch_size(batch);
      const at::Tensor timesteps = inputs[1].repeat({1, size});
      if (control.defined()) batch[control_name] = control;
      batch[next_timestep_name] = timesteps[1];
      outputs.push_back(predict(inputs[0].repeat({size, 1, 1, 1}), timesteps[0], batch, own));
    }
    return at::cat(outputs);
  };
  // Offloaded and sharded blocks wait for the bus, and not for launches.
  std::optional<Replayed> replayed;
  if (request.sampling.steps >= fewest_replayed_steps && loader.offloaded.empty() &&
      loader.exchange == nullptr)
    replayed.emplace("sampling", loader.device, predict_batches);
  std::vector<at::Tensor> sides;
  const auto try_to_predict = [&](const at::Tensor& latents, double timestep, double next) {
    const at::Tensor timesteps = at::tensor({timestep, next}, at::kFloat).unsqueeze(1);
    return attempt(loader.device, [&] {
      if (request.control && !control.defined())
        control = uploaded(pixels_of(*request.control) / 255, loader.device);
      const at::Tensor all =
          replayed ? (*replayed)({latents, timesteps})
                   : predict_batches({uploaded(latents, loader.device), uploaded(timesteps, loader.device)});
      sides = all.cpu().split(1);
    });
  };
  const auto predict_sides = [&](const at::Tensor& latents, double timestep, double next) {
    std::optional<Shortage> shortage = try_to_predict(latents, timestep, next);
    if (shortage && batch_size(batches.front()) > 1) {
      replayed.reset();
      batches = guidance_batches(loader, request, /*apart=*/true);
      shortage = try_to_predict(latents, timestep, next);
      plan.prompts_apart = !shortage;
    }
    if (shortage) throw image_too_large(*shortage);
  };
  std::int64_t done = 0;
  const auto guided = [&](const at::Tensor& latents, double timestep, double next) {
    channel.throw_if_stopping();
    predict_sides(latents, timestep, next);
    // An overflow of fp16 is cured for this image alone, since a preview may not change the model.
    if (own.watch == nullptr && !all_finite(at::cat(sides))) {
      replayed.reset();
      own.watch = &in_fp32;
      predict_sides(latents, timestep, next);
    }
    if (request.reports_progress) channel.report(ProgressEvent{"drawing", ++done, request.sampling.steps});
    return sides.size() == 1 ? sides[0] : sides[1] + request.guidance * (sides[0] - sides[1]);
  };
  return loader.networks().noise->sample(request.sampling, loader.networks().latent_shape(1, request.size),
                                         guided);
}

bool decodes_whole(const ImageModel& model, PreviewPlan plan, std::int64_t latents) {
  return plan.decodes_whole(latents) || (model.decodes_in_bands && plan.tile_side == PreviewPlan().tile_side);
}

Image decode_image(const ModelLoader& loader, const DecodeLatents& decode, const at::Tensor& latents,
                   PreviewPlan& plan) {
  const c10::NoGradGuard no_grad;
  if (!all_finite(latents)) {
    throw RunError("The model gave NaN or infinite values. Set precision.base to ", wider_precisions, ".");
  }
  const at::Tensor pixels = decoded(loader, decode, latents, plan);
  if (!all_finite(pixels)) {
    throw RunError("The VAE gave NaN or infinite values. Keep it in fp32, or set model.vae to another.");
  }
  const at::Tensor bytes =
      ((pixels[0].clamp(-1, 1) + 1) * 127.5).round().to(at::kByte).permute({1, 2, 0}).contiguous();
  const auto* first = bytes.const_data_ptr<std::uint8_t>();
  return {{pixels.size(3), pixels.size(2)}, {first, first + bytes.numel()}};
}

at::Tensor pixels_of(const Image& image) {
  auto* bytes = const_cast<std::uint8_t*>(image.rgb.data());
  return at::from_blob(bytes, {1, image.size.height, image.size.width, 3}, at::kByte)
      .permute({0, 3, 1, 2})
      .to(at::kFloat);
}

}  // namespace halftune
