#include "parts/vae.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

constexpr double vae_epsilon = 1e-6;

ResnetShape vae_resnet(const VaeConfig& config, std::int64_t inputs, std::int64_t outputs) {
  return {inputs, outputs, config.groups, vae_epsilon};
}

// Where tiles start along one side: evenly spread, and overlapping by at least a quarter.
std::vector<std::int64_t> tile_starts(std::int64_t side, std::int64_t tile) {
  if (side <= tile) return {0};
  const std::int64_t longest_stride = tile - tile / 4;
  const std::int64_t strides = (side - tile + longest_stride - 1) / longest_stride;
  std::vector<std::int64_t> starts;
  for (std::int64_t index = 0; index <= strides; ++index) starts.push_back(index * (side - tile) / strides);
  return starts;
}

// Falls towards both ends, where a tile lacks its surroundings.
at::Tensor tile_weights(std::int64_t side) {
  const at::Tensor rising = at::arange(1, side + 1, at::kFloat);
  return at::minimum(rising, rising.flip(0)).square();
}

}  // namespace

VaeMiddle::VaeMiddle(const Weights& weights, const VaeConfig& config)
    : before_(weights / "resnets.0", vae_resnet(config, config.channels.back(), config.channels.back())),
      norm_(weights / "attentions.0.group_norm", config.groups, config.channels.back(), vae_epsilon),
      attention_(weights / "attentions.0", config.channels.back(), 1, Bias::with),
      after_(weights / "resnets.1", vae_resnet(config, config.channels.back(), config.channels.back())) {}

at::Tensor VaeMiddle::operator()(const at::Tensor& input) const {
  const at::Tensor hidden = before_(input, {}, {});
  const at::Tensor tokens = to_tokens(norm_(hidden, {}));
  return after_(hidden + to_map(attention_(tokens, {}), hidden), {}, {});
}

VaeEncoder::VaeEncoder(const Weights& weights, const VaeConfig& config)
    : latent_scale_(config.latent_scale),
      entry_(weights / "encoder.conv_in", 3, config.channels.front(), 3),
      middle_(weights / "encoder.mid_block", config),
      exit_norm_(weights / "encoder.conv_norm_out", config.groups, config.channels.back(), vae_epsilon),
      exit_(weights / "encoder.conv_out", config.channels.back(), 2 * config.latent_channels, 3),
      to_moments_(weights / "quant_conv", 2 * config.latent_channels, 2 * config.latent_channels, 1) {
  std::int64_t inputs = config.channels.front();
  for (const std::int64_t channels : config.channels) {
    const Weights own = weights / "encoder.down_blocks" / levels_.size();
    VaeLevel& level = levels_.emplace_back();
    for (std::int64_t index = 0; index < config.resnets; ++index) {
      level.resnets.emplace_back(own / "resnets" / index,
                                 vae_resnet(config, std::exchange(inputs, channels), channels));
    }
    if (levels_.size() < config.channels.size()) {
      level.resampler.emplace(own / "downsamplers.0.conv", channels, channels, 3, Window{.stride = 2});
    }
  }
}

LatentMoments VaeEncoder::operator()(const at::Tensor& pixels) const {
  at::Tensor hidden = entry_(pixels.contiguous(), {});
  for (const VaeLevel& level : levels_) {
    for (const Resnet& resnet : level.resnets) hidden = resnet(hidden, {}, {});
    // This one pads only the right and the bottom.
    if (level.resampler) hidden = (*level.resampler)(at::constant_pad_nd(hidden, {0, 1, 0, 1}), {});
  }
  hidden = exit_(at::silu(exit_norm_(middle_(hidden), {})), {});
  const auto moments = to_moments_(hidden, {}).to(at::kFloat).chunk(2, 1);
  return {moments[0] * latent_scale_, moments[1].clamp(-30, 20).exp() * (latent_scale_ * latent_scale_)};
}

VaeDecoder::VaeDecoder(const Weights& weights, const VaeConfig& config)
    : config_(config),
      from_latents_(weights / "post_quant_conv", config.latent_channels, config.latent_channels, 1),
      entry_(weights / "decoder.conv_in", config.latent_channels, config.channels.back(), 3),
      middle_(weights / "decoder.mid_block", config),
      exit_norm_(weights / "decoder.conv_norm_out", config.groups, config.channels.front(), vae_epsilon),
      exit_(weights / "decoder.conv_out", config.channels.front(), 3, 3) {
  std::int64_t inputs = config.channels.back();
  while (levels_.size() < config.channels.size()) {
    const std::int64_t channels = config.channels[config.channels.size() - 1 - levels_.size()];
    const Weights own = weights / "decoder.up_blocks" / levels_.size();
    VaeLevel& level = levels_.emplace_back();
    for (std::int64_t index = 0; index <= config.resnets; ++index) {
      level.resnets.emplace_back(own / "resnets" / index,
                                 vae_resnet(config, std::exchange(inputs, channels), channels));
    }
    if (levels_.size() < config.channels.size()) {
      level.resampler.emplace(own / "upsamplers.0.conv", channels, channels, 3);
    }
  }
}

at::Tensor VaeDecoder::operator()(const at::Tensor& latents) const {
  at::Tensor hidden = middle_(entry_(from_latents_(latents / config_.latent_scale, {}), {}));
  for (const VaeLevel& level : levels_) {
    for (const Resnet& resnet : level.resnets) hidden = resnet(hidden, {}, {});
    if (level.resampler) {
      hidden =
          (*level.resampler)(at::upsample_nearest2d(hidden, {2 * hidden.size(2), 2 * hidden.size(3)}), {});
    }
  }
  return exit_(at::silu(exit_norm_(hidden, {})), {}).to(at::kFloat);
}

at::Tensor decode_tiled(const DecodeLatents& decode, const at::Tensor& latents, std::int64_t tile_side,
                        std::int64_t factor) {
  const at::Tensor sum =
      at::zeros({latents.size(0), 3, latents.size(2) * factor, latents.size(3) * factor}, at::kFloat);
  const at::Tensor weight_sum = at::zeros({1, 1, sum.size(2), sum.size(3)}, at::kFloat);
  for (const std::int64_t top : tile_starts(latents.size(2), tile_side)) {
    for (const std::int64_t left : tile_starts(latents.size(3), tile_side)) {
      const at::Tensor pixels =
          decode(latents.slice(2, top, top + tile_side).slice(3, left, left + tile_side)).cpu();
      const at::Tensor weights = at::outer(tile_weights(pixels.size(2)), tile_weights(pixels.size(3)));
      const auto place = [&](const at::Tensor& whole) {
        return whole.narrow(2, top * factor, pixels.size(2)).narrow(3, left * factor, pixels.size(3));
      };
      place(sum).add_(pixels * weights);
      place(weight_sum).add_(weights);
    }
  }
  return sum / weight_sum;
}

}  // namespace halftune
