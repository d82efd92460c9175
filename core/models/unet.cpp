#include "models/unet.h"

#include <ATen/ATen.h>

#include "nn/recompute.h"

namespace halftune {
namespace {

constexpr double unet_epsilon = 1e-5;

std::int64_t time_width(const UNetConfig& config) { return 4 * config.levels.front().channels; }

// [count] to [count, width], cosines first.
at::Tensor sinusoids(const at::Tensor& values, std::int64_t width) {
  const std::int64_t half = width / 2;
  const at::Tensor frequencies = at::exp(at::arange(half, values.options()) * -std::log(10000.0) / half);
  const at::Tensor angles = values.unsqueeze(1) * frequencies;
  return at::cat({angles.cos(), angles.sin()}, 1);
}

}  // namespace

UNet::Embedder::Embedder(const Weights& weights, std::int64_t inputs, std::int64_t outputs)
    : first(weights / "linear_1", inputs, outputs), second(weights / "linear_2", outputs, outputs) {}

at::Tensor UNet::Embedder::operator()(const at::Tensor& features, const Pass& pass) const {
  return second(at::silu(first(features, pass)), pass);
}

UNet::Stage::Stage(const Weights& block, std::size_t index, const UNetConfig& config, const UNetLevel& level,
                   std::int64_t inputs, std::int64_t depth)
    : resnet(block / "resnets" / index,
             {inputs, level.channels, config.groups, unet_epsilon, time_width(config)}) {
  if (depth > 0) transformer.emplace(block / "attentions" / index, config, level, depth);
}

at::Tensor UNet::Stage::operator()(const at::Tensor& input, const at::Tensor& time, const at::Tensor& context,
                                   const Pass& pass) const {
  const at::Tensor hidden = run_block(resnet, input, time, pass);
  return transformer ? (*transformer)(hidden, context, pass) : hidden;
}

UNet::UNet(const Weights& weights, const UNetConfig& config)
    : config_(config),
      time_embedder_(weights / "time_embedding", config.levels.front().channels, time_width(config)),
      entry_(weights / "conv_in", latent_channels, config.levels.front().channels, 3),
      exit_norm_(weights / "conv_norm_out", config.groups, config.levels.front().channels, unet_epsilon),
      exit_(weights / "conv_out", config.levels.front().channels, latent_channels, 3) {
  if (config.added_width > 0) {
    added_embedder_.emplace(weights / "add_embedding", config.added_width, time_width(config));
  }
  const std::size_t levels = config.levels.size();
  std::int64_t channels = config.levels.front().channels;
  std::vector<std::int64_t> skip_channels = {channels};

  for (const UNetLevel& level : config.levels) {
    const Weights own = weights / "down_blocks" / down_.size();
    Block& block = down_.emplace_back();
    for (const std::int64_t depth : level.down_depths) {
      block.stages.emplace_back(own, block.stages.size(), config, level, channels, depth);
      skip_channels.push_back(channels = level.channels);
    }
    if (down_.size() == levels) break;
    block.resampler.emplace(own / "downsamplers.0.conv", channels, channels, 3,
                            Window{.stride = 2, .padding = 1});
    skip_channels.push_back(channels);
  }

  for (std::int64_t index = 0; index < config.middle_resnets; ++index) {
    middle_.emplace_back(weights / "mid_block", index, config, config.levels.back(), channels,
                         index == 0 ? config.middle_depth : 0);
  }

  while (up_.size() < levels) {
    const UNetLevel& level = config.levels[levels - 1 - up_.size()];
    const Weights own = weights / "up_blocks" / up_.size();
    Block& block = up_.emplace_back();
    for (const std::int64_t depth : level.up_depths) {
      block.stages.emplace_back(own, block.stages.size(), config, level, channels + skip_channels.back(),
                                depth);
      skip_channels.pop_back();
      channels = level.channels;
    }
    if (up_.size() < levels) block.resampler.emplace(own / "upsamplers.0.conv", channels, channels, 3);
  }
  tensors_ = weights.given();
}

at::Tensor UNet::embed(const at::Tensor& timesteps, const UNetCondition& condition, const Pass& pass) const {
  at::Tensor time = time_embedder_(sinusoids(timesteps, config_.levels.front().channels), pass);
  if (!added_embedder_) return time;
  const std::int64_t id_width = (config_.added_width - condition.pooled.size(1)) / size_id_count;
  const at::Tensor sizes = sinusoids(condition.size_ids.flatten(), id_width).view({timesteps.size(0), -1});
  return time + (*added_embedder_)(at::cat({condition.pooled.to(at::kFloat), sizes}, 1), pass);
}

at::Tensor UNet::operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                            const UNetCondition& condition, const Pass& pass) const {
  const at::Tensor time = embed(timesteps, condition, pass);
  at::Tensor hidden = entry_(latents.contiguous(at::MemoryFormat::ChannelsLast), pass);
  std::vector<at::Tensor> skips = {hidden};

  for (const Block& block : down_) {
    for (const Stage& stage : block.stages) {
      skips.push_back(hidden = stage(hidden, time, condition.context, pass));
    }
    if (block.resampler) skips.push_back(hidden = (*block.resampler)(hidden, pass));
  }
  for (const Stage& stage : middle_) hidden = stage(hidden, time, condition.context, pass);
  for (const Block& block : up_) {
    for (const Stage& stage : block.stages) {
      hidden = stage(at::cat({hidden, skips.back()}, 1), time, condition.context, pass);
      skips.pop_back();
    }
    // The skip's size, not double: an odd side was rounded up on the way down.
    if (block.resampler) {
      hidden = (*block.resampler)(at::upsample_nearest2d(hidden, skips.back().sizes().slice(2)), pass);
    }
  }
  return exit_(at::silu(exit_norm_(hidden, pass)), pass).to(at::kFloat).contiguous();
}

std::int64_t saved_activation_count(const UNetConfig& config, std::int64_t latent_pixels) {
  // In maps of a level's width.
  constexpr std::int64_t per_resnet = 7;
  constexpr std::int64_t per_transformer_block = 30;
  std::int64_t count = 0;
  for (const UNetLevel& level : config.levels) {
    std::int64_t maps = 0;
    for (const auto* depths : {&level.down_depths, &level.up_depths}) {
      for (const std::int64_t depth : *depths) maps += per_resnet + depth * per_transformer_block;
    }
    if (&level == &config.levels.back()) {
      maps += config.middle_resnets * per_resnet + config.middle_depth * per_transformer_block;
    }
    count += maps * level.channels * latent_pixels;
    latent_pixels /= 4;
  }
  return count;
}

}  // namespace halftune
