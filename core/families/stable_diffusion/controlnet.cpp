#include "families/stable_diffusion/controlnet.h"

#include <ATen/ATen.h>

#include "base/seeds.h"
#include "nn/noise.h"

namespace halftune::stable_diffusion {

ControlNet::HintNetwork::HintNetwork(const Weights& weights, const ControlNetConfig& config) {
  const std::vector<std::int64_t>& widths = config.hint_widths;
  layers.emplace_back(weights / "conv_in", 3, widths.front(), 3);
  for (std::size_t level = 0; level + 1 < widths.size(); ++level) {
    layers.emplace_back(weights / "blocks" / (2 * level), widths[level], widths[level], 3);
    layers.emplace_back(weights / "blocks" / (2 * level + 1), widths[level], widths[level + 1], 3,
                        Window{.stride = 2, .padding = 1});
  }
  layers.emplace_back(weights / "conv_out", widths.back(), config.encoder.levels.front().channels, 3);
}

at::Tensor ControlNet::HintNetwork::operator()(const at::Tensor& controls, const Pass& pass) const {
  at::Tensor hidden = layers.front()(controls.contiguous(at::MemoryFormat::ChannelsLast), pass);
  for (const Conv2d& layer : std::span(layers).subspan(1)) hidden = layer(at::silu(hidden), pass);
  return hidden;
}

ControlNet::ControlNet(const Weights& weights, const ControlNetConfig& config)
    : hint_(weights.block("controlnet_cond_embedding"), config),
      encoder_(weights, config.encoder),
      middle_exit_(weights / "controlnet_mid_block", config.encoder.levels.back().channels,
                   config.encoder.levels.back().channels, 1) {
  for (const std::int64_t channels : encoder_.skip_channels()) {
    skip_exits_.emplace_back(weights / "controlnet_down_blocks" / skip_exits_.size(), channels, channels, 1);
  }
}

UNetFeatures ControlNet::operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                                    const UNetCondition& condition, const at::Tensor& controls,
                                    const Pass& pass, double strength) const {
  const at::Tensor time = encoder_.embed(timesteps, condition, pass);
  UNetFeatures features = encoder_(latents, hint_(controls, pass), time, condition.context, pass);
  const auto leave = [&](const Conv2d& exit, at::Tensor& map) {
    map = strength == 1 ? exit(map, pass) : exit(map, pass) * strength;
  };
  for (std::size_t index = 0; index < skip_exits_.size(); ++index)
    leave(skip_exits_[index], features.skips[index]);
  leave(middle_exit_, features.middle);
  return features;
}

Weights::Fetch fetch_new_controlnet(Weights::Fetch unet, std::uint64_t seed) {
  // A layer asks for its weight first, whose shape also bounds its bias, as in PyTorch.
  return [unet = std::move(unet), seed, bound = 0.0](const std::string& name, const Shape& shape,
                                                     at::TensorOptions options) mutable {
    if (!name.starts_with("controlnet_")) return unet(name, shape, options);
    if (!name.starts_with("controlnet_cond_embedding.") || name.find(".conv_out.") != std::string::npos)
      return at::zeros(shape, options);
    if (shape.size() > 1) bound = 1 / std::sqrt(static_cast<double>(shape[1] * shape[2] * shape[3]));
    return at::empty(shape, at::kFloat)
        .uniform_(-bound, bound, seeded_generator(seed ^ seed_of(name)))
        .to(options);
  };
}

}  // namespace halftune::stable_diffusion
