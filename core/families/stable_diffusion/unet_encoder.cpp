#include "families/stable_diffusion/unet_encoder.h"

#include <ATen/ATen.h>

#include "parts/sinusoids.h"

namespace halftune::stable_diffusion {
namespace {

std::int64_t time_width(const UNetConfig& config) { return 4 * config.levels.front().channels; }

}  // namespace

UNetEncoder::Embedder::Embedder(const Weights& weights, std::int64_t inputs, std::int64_t outputs)
    : first(weights / "linear_1", inputs, outputs), second(weights / "linear_2", outputs, outputs) {}

at::Tensor UNetEncoder::Embedder::operator()(const at::Tensor& features, const Pass& pass) const {
  return second(at::silu(first(features, pass)), pass);
}

UNetStage::UNetStage(const Weights& block, std::size_t index, const UNetConfig& config,
                     const UNetLevel& level, std::int64_t inputs, std::int64_t depth)
    : resnet(block.block("resnets", index),
             ResnetShape{inputs, level.channels, config.groups, unet_epsilon, time_width(config)}) {
  if (depth != 0) transformer.emplace(block / "attentions" / index, config, level, depth);
}

at::Tensor UNetStage::operator()(const at::Tensor& input, const at::Tensor& time, const at::Tensor& context,
                                 const Pass& pass) const {
  const at::Tensor hidden = resnet(input, time, pass);
  return transformer ? (*transformer)(hidden, context, pass) : hidden;
}

UNetEncoder::UNetEncoder(const Weights& weights, const UNetConfig& config)
    : config_(config),
      time_embedder_(weights / "time_embedding", config.levels.front().channels, time_width(config)),
      entry_(weights / "conv_in", latent_channels, config.levels.front().channels, 3) {
  if (config.added_width > 0) {
    added_embedder_.emplace(weights / "add_embedding", config.added_width, time_width(config));
  }
  const std::size_t levels = config.levels.size();
  std::int64_t channels = config.levels.front().channels;
  skip_channels_ = {channels};

  for (const UNetLevel& level : config.levels) {
    const Weights own = weights / "down_blocks" / down_.size();
    UNetBlock& block = down_.emplace_back();
    for (const std::int64_t depth : level.down_depths) {
      block.stages.emplace_back(own, block.stages.size(), config, level, channels, depth);
      skip_channels_.push_back(channels = level.channels);
    }
    if (down_.size() == levels) break;
    block.resampler.emplace(own / "downsamplers.0.conv", channels, channels, 3,
                            Window{.stride = 2, .padding = 1});
    skip_channels_.push_back(channels);
  }

  for (std::int64_t index = 0; index < config.middle_resnets; ++index) {
    middle_.emplace_back(weights / "mid_block", index, config, config.levels.back(), channels,
                         index == 0 ? config.middle_depth : 0);
  }
}

at::Tensor UNetEncoder::embed(const at::Tensor& timesteps, const UNetCondition& condition,
                              const Pass& pass) const {
  const at::Tensor time = time_embedder_(sinusoids(timesteps, config_.levels.front().channels), pass);
  if (!added_embedder_) return at::silu(time);
  const std::int64_t id_width = (config_.added_width - condition.pooled.size(1)) / size_id_count;
  const at::Tensor sizes = sinusoids(condition.size_ids.flatten(), id_width).view({timesteps.size(0), -1});
  return at::silu(time + (*added_embedder_)(at::cat({condition.pooled.to(at::kFloat), sizes}, 1), pass));
}

UNetFeatures UNetEncoder::operator()(const at::Tensor& latents, const at::Tensor& hint,
                                     const at::Tensor& time, const at::Tensor& context,
                                     const Pass& pass) const {
  at::Tensor hidden = entry_(latents.contiguous(at::MemoryFormat::ChannelsLast), pass);
  if (hint.defined()) hidden = hidden + hint;
  std::vector<at::Tensor> skips = {hidden};
  for (const UNetBlock& block : down_) {
    for (const UNetStage& stage : block.stages) skips.push_back(hidden = stage(hidden, time, context, pass));
    if (block.resampler) skips.push_back(hidden = (*block.resampler)(hidden, pass));
  }
  for (const UNetStage& stage : middle_) hidden = stage(hidden, time, context, pass);
  return {std::move(skips), hidden};
}

}  // namespace halftune::stable_diffusion
