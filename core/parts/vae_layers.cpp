#include "parts/vae_layers.h"

#include <ATen/ATen.h>

#include "nn/ops/attention.h"
#include "parts/attention.h"
#include "parts/resnet.h"

namespace halftune {
namespace {

template <typename Layer>
VaeLayer as_vae_layer(Layer layer) {
  return [layer = std::move(layer)](const at::Tensor& map) { return layer(map, {}); };
}

at::Tensor unchanged_map(const at::Tensor& map) { return map; }

VaeLayer vae_group_norm(const Weights& weights, const VaeConfig& config, std::int64_t channels, After after) {
  return as_vae_layer(GroupNorm(weights, config.groups, channels, 1e-6, after));
}

// Scales each pixel's channels to a mean square of 1.
at::Tensor pixel_normed(const at::Tensor& map, const at::Tensor& gamma) {
  constexpr double least_length = 1e-12;
  const auto channels = static_cast<double>(map.size(1));
  if (!target_of(map.device()).is_cpu() && map.stride(1) == 1) {
    const Norm norm{
        .epsilon = least_length * least_length / channels, .dtype = gamma.scalar_type(), .weight = gamma};
    return row_norm(map.permute({0, 2, 3, 1}), norm).permute({0, 3, 1, 2});
  }
  const at::Tensor lengths = at::linalg_vector_norm(map, 2, 1, /*keepdim=*/true, at::kFloat);
  const at::Tensor sizes = lengths.clamp_min(least_length) / std::sqrt(channels);
  return (map / sizes).mul_(gamma.view({-1, 1, 1})).to(gamma.scalar_type());
}

VaeLayer pixel_norm(const Weights& weights, const Shape& shape, After after) {
  return [gamma = weights.get("gamma", shape).flatten(), after](const at::Tensor& map) {
    at::Tensor normed = pixel_normed(map, gamma);
    if (after == After::silu) at::silu_(normed);
    return normed;
  };
}

VaeLayer activated_norm(const Weights& weights, const VaeConfig& config, std::int64_t channels) {
  return config.is_wan() ? pixel_norm(weights, {channels, 1, 1, 1}, After::silu)
                         : vae_group_norm(weights, config, channels, After::silu);
}

VaeLayer kl_attention(const Weights& weights, const VaeConfig& config, std::int64_t channels) {
  return [norm = vae_group_norm(weights / "group_norm", config, channels, After::nothing),
          attention = SelfAttention(weights, channels, 1, Bias::with)](const at::Tensor& map) {
    return to_map(attention(to_tokens(norm(map)), {}), map);
  };
}

VaeLayer wan_attention(const Weights& weights, std::int64_t channels) {
  const auto attend = [](const at::Tensor& map) {
    const std::vector<at::Tensor> qkv = map.chunk(3, 1);
    return to_map(attention_product(to_tokens(qkv[0]), to_tokens(qkv[1]), to_tokens(qkv[2]), 1), map);
  };
  return chained({pixel_norm(weights / "norm", {channels, 1, 1}, After::nothing),
                  pointwise_convolution(weights / "to_qkv", channels, 3 * channels), attend,
                  pointwise_convolution(weights / "proj", channels, channels)});
}

const char* resampling_name(const VaeConfig& config) { return config.is_wan() ? "resample.1" : "conv"; }

}  // namespace

VaeLayer chained(std::vector<VaeLayer> layers) {
  return [layers = std::move(layers)](const at::Tensor& input) {
    at::Tensor map = input;
    for (const VaeLayer& layer : layers) map = layer(map);
    return map;
  };
}

VaeLayer with_shortcut(VaeLayer body, VaeLayer shortcut) {
  return [body = std::move(body), shortcut = std::move(shortcut)](const at::Tensor& map) {
    const at::Tensor change = body(map);
    return shortcut(map) + change;
  };
}

VaeLayer in_bands(VaeLayer layer, std::int64_t reach, std::int64_t growth) {
  return [layer = std::move(layer), reach, growth](const at::Tensor& map) {
    constexpr std::int64_t band_rows = 64;
    const std::int64_t height = map.size(2);
    if (height <= band_rows + reach) return layer(map);
    at::Tensor whole;
    for (std::int64_t top = 0; top < height; top += band_rows) {
      const std::int64_t first = std::max<std::int64_t>(top - reach, 0);
      const std::int64_t rows = growth * std::min(band_rows, height - top);
      const at::Tensor band = layer(map.slice(2, first, top + band_rows + reach).contiguous());
      if (top == 0) whole = band.new_empty({band.size(0), band.size(1), growth * height, band.size(3)});
      whole.narrow(2, growth * top, rows).copy_(band.narrow(2, growth * (top - first), rows));
    }
    return whole;
  };
}

VaeLayer pointwise_convolution(const Weights& weights, std::int64_t inputs, std::int64_t outputs) {
  return as_vae_layer(Conv2d(weights, inputs, outputs, 1));
}

VaeLayer VaeLayers::convolution(const Weights& weights, std::int64_t inputs, std::int64_t outputs) const {
  if (config.kind != VaeKind::wan) return as_vae_layer(Conv2d(weights, inputs, outputs, 3));
  // The frames before an image are zeros, so only the kernel's last slice in time meets anything.
  const Untraced loading;
  const at::Tensor kernel = channels_last(weights.get("weight", {outputs, inputs, 3, 3, 3}).select(2, -1));
  trace_weight(weights.path() + ".weight", kernel.numel() * kernel.element_size());
  return [kernel, bias = weights.get("bias", {outputs})](const at::Tensor& map) {
    return convolution_product(map.to(kernel.scalar_type()), kernel, bias, {.padding = 1});
  };
}

VaeLayer VaeLayers::resnet(const Weights& weights, std::int64_t inputs, std::int64_t outputs) const {
  const VaeLayer body = chained(
      {activated_norm(weights / "norm1", config, inputs), convolution(weights / "conv1", inputs, outputs),
       activated_norm(weights / "norm2", config, outputs), convolution(weights / "conv2", outputs, outputs)});
  if (inputs == outputs) return with_shortcut(body, unchanged_map);
  return with_shortcut(body, pointwise_convolution(weights / "conv_shortcut", inputs, outputs));
}

VaeLayer VaeLayers::middle(const Weights& weights, std::int64_t channels) const {
  const Weights attention = weights / "attentions.0";
  return chained({resnet(weights / "resnets.0", channels, channels),
                  with_shortcut(config.is_wan() ? wan_attention(attention, channels)
                                                : kl_attention(attention, config, channels),
                                unchanged_map),
                  resnet(weights / "resnets.1", channels, channels)});
}

std::vector<VaeLayer> VaeLayers::head(const Weights& half, std::int64_t inputs, std::int64_t outputs) const {
  return {activated_norm(half / (config.is_wan() ? "norm_out" : "conv_norm_out"), config, inputs),
          convolution(half / "conv_out", inputs, outputs)};
}

std::vector<VaeLayer> VaeLayers::downsampler(const Weights& weights, std::int64_t channels) const {
  // It pads only the right and the bottom.
  return {[](const at::Tensor& map) { return at::constant_pad_nd(map, {0, 1, 0, 1}); },
          as_vae_layer(Conv2d(weights / resampling_name(config), channels, channels, 3, {.stride = 2}))};
}

std::vector<VaeLayer> VaeLayers::upsampler(const Weights& weights, std::int64_t inputs,
                                           std::int64_t outputs) const {
  return {
      [](const at::Tensor& map) { return at::upsample_nearest2d(map, {2 * map.size(2), 2 * map.size(3)}); },
      as_vae_layer(Conv2d(weights / resampling_name(config), inputs, outputs, 3))};
}

VaeLayer averaging_shortcut(std::int64_t outputs, std::int64_t factor, std::int64_t frames) {
  return [=](const at::Tensor& map) {
    const at::Tensor patches = at::pixel_unshuffle(map, factor).unflatten(1, {map.size(1), -1});
    const at::Tensor padded = at::constant_pad_nd(patches, {0, 0, 0, 0, (frames - 1) * factor * factor, 0});
    return padded.flatten(1, 2).unflatten(1, {outputs, -1}).mean(2);
  };
}

VaeLayer repeating_shortcut(std::int64_t outputs, std::int64_t frames) {
  return [=](const at::Tensor& map) {
    const at::Tensor copies = map.unsqueeze(2).expand({-1, -1, outputs * frames * 4 / map.size(1), -1, -1});
    const at::Tensor last = copies.flatten(1, 2).unflatten(1, {outputs, frames, 4}).select(2, -1);
    return at::pixel_shuffle(last.flatten(1, 2), 2);
  };
}

}  // namespace halftune
