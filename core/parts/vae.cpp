#include "parts/vae.h"

#include <ATen/ATen.h>

#include "nn/trace.h"
#include "parts/vae_layers.h"

namespace halftune {
namespace {

void append_layers(std::vector<VaeLayer>& layers, const std::vector<VaeLayer>& more) {
  layers.insert(layers.end(), more.begin(), more.end());
}

std::int64_t colours_of(const VaeConfig& config) { return config.kind == VaeKind::wan_rgba ? 4 : 3; }

std::int64_t unpatched_channels(const VaeConfig& config) {
  return config.latent_channels / (config.patch_side() * config.patch_side());
}

// Undefined if there are no values.
at::Tensor per_channel(const std::vector<double>& values, const Weights& weights) {
  if (values.empty()) return {};
  const Untraced loading;
  return at::tensor(values, at::kDouble).to(at::kFloat).view({-1, 1, 1}).to(weights.options().device());
}

std::vector<VaeLayer> encoder_level(const Weights& blocks, const VaeConfig& config, std::int64_t level) {
  const VaeLayers make{config};
  const bool last = level + 1 == std::ssize(config.channels);
  const std::int64_t channels = config.channels[level];
  const auto place = [&](std::int64_t index) {
    if (config.kind == VaeKind::wan) return blocks / (level * (config.resnets + 1) + index);
    if (index < config.resnets) return blocks / level / "resnets" / index;
    return blocks / level / (config.kind == VaeKind::wan_rgba ? "downsampler" : "downsamplers.0");
  };
  std::vector<VaeLayer> layers;
  layers.reserve(config.resnets);
  std::int64_t inputs = config.channels[std::max<std::int64_t>(level - 1, 0)];
  for (std::int64_t index = 0; index < config.resnets; ++index) {
    layers.push_back(make.resnet(place(index), std::exchange(inputs, channels), channels));
  }
  if (!last) append_layers(layers, make.downsampler(place(config.resnets), channels));
  if (config.kind != VaeKind::wan_rgba) return layers;
  const std::int64_t frames = !last && config.halves_time[level] ? 2 : 1;
  return {with_shortcut(chained(layers), averaging_shortcut(channels, last ? 1 : 2, frames))};
}

// Levels count from the finest. It changes `width` from that of its input to that of its output.
std::vector<VaeLayer> decoder_level(const Weights& weights, const VaeConfig& config, std::size_t level,
                                    std::int64_t channels, std::int64_t& width) {
  const VaeLayers make{config};
  std::vector<VaeLayer> layers;
  for (std::int64_t index = 0; index <= config.resnets; ++index) {
    layers.push_back(make.resnet(weights / "resnets" / index, std::exchange(width, channels), channels));
  }
  if (level == 0) return layers;
  const bool rgba = config.kind == VaeKind::wan_rgba;
  if (config.kind == VaeKind::wan) width /= 2;
  append_layers(layers, make.upsampler(weights / (rgba ? "upsampler" : "upsamplers.0"), channels, width));
  if (!rgba) return layers;
  return {
      with_shortcut(chained(layers), repeating_shortcut(channels, config.halves_time[level - 1] ? 2 : 1))};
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

EncodeImage load_vae_encoder(const Weights& weights, const VaeConfig& config) {
  const VaeLayers make{config};
  const Weights encoder = weights / "encoder";
  const std::int64_t moments = 2 * unpatched_channels(config);
  std::vector<VaeLayer> layers;
  if (config.kind == VaeKind::wan_rgba) {
    layers.emplace_back(
        [](const at::Tensor& rgb) { return at::constant_pad_nd(rgb, {0, 0, 0, 0, 0, 1}, 1); });
  }
  layers.push_back(make.convolution(encoder / "conv_in", colours_of(config), config.channels.front()));
  for (std::int64_t level = 0; level < std::ssize(config.channels); ++level) {
    append_layers(layers, encoder_level(encoder / "down_blocks", config, level));
  }
  layers.push_back(make.middle(encoder / "mid_block", config.channels.back()));
  append_layers(layers, make.head(encoder, config.channels.back(), moments));
  if (config.kind != VaeKind::kl_shifted) {
    layers.push_back(pointwise_convolution(weights / "quant_conv", moments, moments));
  }
  if (config.patch_side() > 1) {
    layers.emplace_back([](const at::Tensor& map) { return at::pixel_unshuffle(map, 2); });
  }
  return [network = chained(layers), means = per_channel(config.latent_means, weights),
          deviations = per_channel(config.latent_deviations, weights),
          scale = config.latent_scale](const at::Tensor& pixels) {
    const std::vector<at::Tensor> halves = network(pixels.contiguous()).to(at::kFloat).chunk(2, 1);
    const at::Tensor mean = (means.defined() ? halves[0] - means : halves[0]) * scale;
    const at::Tensor variance = halves[1].clamp(-30, 20).exp() * (scale * scale);
    if (!deviations.defined()) return LatentMoments{mean, variance};
    return LatentMoments{mean / deviations, variance / deviations.square()};
  };
}

DecodeLatents load_vae_decoder(const Weights& weights, const VaeConfig& config) {
  const VaeLayers make{config};
  const Weights decoder = weights / "decoder";
  const auto& channels = config.decoder_channels.empty() ? config.channels : config.decoder_channels;
  const std::int64_t latents = unpatched_channels(config);
  std::vector<VaeLayer> layers = {[means = per_channel(config.latent_means, weights),
                                   deviations = per_channel(config.latent_deviations, weights),
                                   scale = config.latent_scale](const at::Tensor& input) {
    const at::Tensor centred = deviations.defined() ? input / scale * deviations : input / scale;
    return means.defined() ? centred + means : centred;
  }};
  if (config.patch_side() > 1) {
    layers.emplace_back([](const at::Tensor& map) { return at::pixel_shuffle(map, 2); });
  }
  if (config.kind != VaeKind::kl_shifted) {
    layers.push_back(pointwise_convolution(weights / "post_quant_conv", latents, latents));
  }
  std::int64_t width = channels.back();
  layers.push_back(make.convolution(decoder / "conv_in", latents, width));
  layers.push_back(make.middle(decoder / "mid_block", width));

  // Past its middle, Wan's decoder looks only at a pixel's neighbours, so it can work in bands with no seams.
  // The two finest levels share theirs, since the map between them is the largest.
  const std::int64_t reach = 2 * (config.resnets + 1) + 1;
  std::vector<VaeLayer> stage;
  for (std::size_t level = channels.size(); level-- > 0;) {
    append_layers(stage, decoder_level(decoder / "up_blocks" / (channels.size() - 1 - level), config, level,
                                       channels[level], width));
    if (level == 0) append_layers(stage, make.head(decoder, width, colours_of(config)));
    if (!config.is_wan() || level == 1) continue;
    layers.push_back(in_bands(chained(std::exchange(stage, {})), level == 0 ? reach + (reach + 1) / 2 : reach,
                              channels.size() > 1 ? 2 : 1));
  }
  append_layers(layers, stage);
  return [network = chained(layers), clamps = config.is_wan()](const at::Tensor& input) {
    const at::Tensor rgb = network(input).narrow(1, 0, 3).to(at::kFloat);
    return clamps ? rgb.clamp(-1, 1) : rgb;
  };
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
