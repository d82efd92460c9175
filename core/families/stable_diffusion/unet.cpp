#include "families/stable_diffusion/unet.h"

#include <ATen/ATen.h>

namespace halftune::stable_diffusion {

UNet::UNet(const Weights& weights, const UNetConfig& config)
    : encoder_(weights, config),
      exit_norm_(weights / "conv_norm_out", config.groups, config.levels.front().channels, unet_epsilon,
                 After::silu),
      exit_(weights / "conv_out", config.levels.front().channels, latent_channels, 3) {
  const std::size_t levels = config.levels.size();
  std::int64_t channels = config.levels.back().channels;
  std::vector<std::int64_t> skip_channels = encoder_.skip_channels();
  while (up_.size() < levels) {
    const UNetLevel& level = config.levels[levels - 1 - up_.size()];
    const Weights own = weights / "up_blocks" / up_.size();
    UNetBlock& block = up_.emplace_back();
    for (const std::int64_t depth : level.up_depths) {
      block.stages.emplace_back(own, block.stages.size(), config, level, channels + skip_channels.back(),
                                depth);
      skip_channels.pop_back();
      channels = level.channels;
    }
    if (up_.size() < levels) block.resampler.emplace(own / "upsamplers.0.conv", channels, channels, 3);
  }
}

at::Tensor UNet::operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                            const UNetCondition& condition, const Pass& pass, UNetFeatures control) const {
  const at::Tensor time = encoder_.embed(timesteps, condition, pass);
  auto [skips, hidden] = encoder_(latents, {}, time, condition.context, pass);
  if (control.middle.defined()) {
    hidden = hidden + control.middle;
    for (std::size_t index = 0; index < skips.size(); ++index)
      skips[index] = skips[index] + std::exchange(control.skips.at(index), {});
  }
  for (const UNetBlock& block : up_) {
    for (const UNetStage& stage : block.stages) {
      hidden = stage(at::cat({hidden, skips.back()}, 1), time, condition.context, pass);
      skips.pop_back();
    }
    // The skip's size, not double: an odd side was rounded up on the way down.
    if (block.resampler) {
      hidden = (*block.resampler)(at::upsample_nearest2d(hidden, skips.back().sizes().slice(2)), pass);
    }
  }
  return exit_(exit_norm_(hidden, pass), pass).to(at::kFloat).contiguous();
}

}  // namespace halftune::stable_diffusion
