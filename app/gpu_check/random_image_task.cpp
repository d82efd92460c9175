#include "app/gpu_check/random_image_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "families/stable_diffusion/controlnet.h"
#include "families/stable_diffusion/unet.h"
#include "nn/noise.h"
#include "parts/clip.h"

namespace halftune {
namespace {

constexpr std::int64_t size_features = size_id_count * 256;
constexpr std::int64_t added_vectors = 4;

class RandomImageTask final : public RandomTask {
 public:
  RandomImageTask(const Setup& setup, ImageMethod method, UNetConfig unet, std::int64_t side)
      : RandomTask(setup), method_(method), config_{std::move(unet), {16, 32}}, side_(side) {
    plan.precision = PrecisionPlan::uniform({"unet", "text_encoder", "controlnet"}, setup.precision, "");
    plan.precision.rules["unet"].quantisation = setup.quantisation;
  }

  NamedTensors frozen_tensors() const override {
    NamedTensors tensors = method_ == ImageMethod::full ? NamedTensors() : unet_->tensors();
    if (clip_) tensors.insert(clip_->tensors().begin(), clip_->tensors().end());
    return tensors;
  }

  NamedStores stores() const override {
    NamedStores packed = unet_->stores();
    if (clip_) packed.insert(clip_->stores().begin(), clip_->stores().end());
    return packed;
  }

  PartLoss loss(const PartRequest& request, Channel& /*channel*/) override {
    const at::Tensor output = prediction(request.step, request.pass(adapter, plan.memory.recomputed));
    return {(output - on_device(normal_noise(output.sizes(), request.step * 10))).square().mean()};
  }

  void preview(const NamedTensors& /*values*/, std::int64_t /*step*/, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {
    outputs();
  }

  NamedTensors outputs() const override {
    const c10::NoGradGuard no_grad;
    return {{"output", prediction(1, {.adapter = &adapter})}};
  }

 private:
  bool runs_text_encoder() const {
    return method_ == ImageMethod::lora_with_text_encoder || method_ == ImageMethod::embedding;
  }

  // Of a network that exists only in the adapter.
  Weights shapes_of(const std::string& component) const {
    return {component, fetch_shapes(), plan.precision, plan.device};
  }

  void load_models() override {
    unet_.reset();
    clip_.reset();
    if (runs_text_encoder()) clip_.emplace(random_weights("text_encoder"), small_clip_config());
    unet_.emplace(method_ == ImageMethod::full ? shapes_of("unet") : random_weights("unet"), config_.encoder);
    if (method_ == ImageMethod::controlnet) controlnet_.emplace(shapes_of("controlnet"), config_);
  }

  void tune_whole(const NamedTensors& shapes) {
    const Weights::Fetch values = fetch_random(5);
    for (const auto& [name, shape] : shapes)
      adapter.tune(name, values(name, shape.sizes().vec(), at::kFloat));
  }

  void fill_adapter() override {
    switch (method_) {
      case ImageMethod::lora_on_attention:
        return add_modules(unet_->tensors(), ".attn");
      case ImageMethod::lora_with_text_encoder:
        add_modules(unet_->tensors(), "");
        return add_modules(clip_->tensors(), ".layers.");
      case ImageMethod::controlnet:
        return tune_whole(controlnet_->tensors());
      case ImageMethod::embedding:
        return adapter.tune(concat("text_encoder.", clip_added_tokens),
                            0.05 * normal_noise({added_vectors, small_clip_config().width}, 6));
      case ImageMethod::full:
        return tune_whole(unet_->tensors());
    }
  }

  UNetCondition encoded_caption(std::uint64_t seed, const Pass& pass) const {
    const at::Tensor ids = at::randint(clip_end_id, {1, clip_positions}, seeded_generator(seed), at::kLong);
    ids.narrow(1, 3, added_vectors).copy_(at::arange(added_vectors) + clip_first_added_id);
    ids.select(1, 20).fill_(clip_end_id);
    const ClipOutput text = (*clip_)(ids, pass);
    return {text.states, text.pooled};
  }

  at::Tensor prediction(std::int64_t step, const Pass& pass) const {
    std::uint64_t seed = step * 10;
    const auto draw = [&](at::IntArrayRef shape) { return on_device(normal_noise(shape, ++seed)); };
    const UNetConfig& config = config_.encoder;
    UNetCondition condition =
        clip_ ? encoded_caption(seed, pass) : UNetCondition{draw({1, clip_positions, config.context_width})};
    if (config.added_width > 0) {
      if (!clip_) condition.pooled = draw({1, config.added_width - size_features});
      condition.size_ids = (draw({1, size_id_count}).abs() * 100).round();
    }
    const at::Tensor latents = draw({1, latent_channels, side_, side_});
    const at::Tensor timesteps = at::full({1}, step * 137 % 1000, latents.options());
    if (!controlnet_) return (*unet_)(latents, timesteps, condition, pass);
    const at::Tensor control = draw({1, 3, 2 * side_, 2 * side_}).sigmoid();
    return (*unet_)(latents, timesteps, condition, pass,
                    (*controlnet_)(latents, timesteps, condition, control, pass));
  }

  ImageMethod method_;
  ControlNetConfig config_;  // the UNet's, and that of any ControlNet for it
  std::int64_t side_;
  std::optional<ClipTextEncoder> clip_;
  std::optional<UNet> unet_;
  std::optional<ControlNet> controlnet_;
};

}  // namespace

UNetConfig sd15_unet_config() {
  return {.levels = {{320, 8, {1, 1}, {1, 1, 1}},
                     {640, 8, {1, 1}, {1, 1, 1}},
                     {1280, 8, {1, 1}, {1, 1, 1}},
                     {1280, 8, {0, 0}, {0, 0, 0}}},
          .context_width = 768};
}

UNetConfig sdxl_unet_config() {
  return {.levels = {{320, 5, {0, 0}, {0, 0, 0}},
                     {640, 10, {2, 2}, {2, 2, 2}},
                     {1280, 20, {10, 10}, {10, 10, 10}}},
          .middle_depth = 10,
          .context_width = 2048,
          .added_width = 1280 + size_features,
          .linear_projection = true};
}

UNetConfig small_unet_config() {
  return {.levels = {{32, 1, {0}, {0, 0}}, {64, 1, {1}, {1, 0}}},
          .context_width = small_clip_config().width,
          .added_width = small_clip_config().pooled_width + size_features,
          .groups = 8,
          .linear_projection = true};
}

ClipConfig small_clip_config() {
  return {.vocabulary = clip_end_id + 1,
          .width = 64,
          .hidden_width = 128,
          .heads = 1,
          .blocks = 2,
          .pooled_width = 64};
}

TaskSpec image_task(std::string name, ImageMethod method, const UNetConfig& unet, std::int64_t side) {
  return {std::move(name),
          [=](const Setup& setup) { return std::make_unique<RandomImageTask>(setup, method, unet, side); },
          /*has_frozen_blocks=*/method != ImageMethod::full};
}

}  // namespace halftune
