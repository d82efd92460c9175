#include "parts/vision_transformer.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/inference.h"
#include "nn/ops/attention.h"

namespace halftune {

VisionTransformer::Layer::Layer(const Weights& weights, const VisionConfig& config)
    : config_(config),
      norm1_(weights / "norm1", config.width, config.norm_epsilon),
      qkv_(weights / "attn", config.width, {{"q", config.width}, {"k", config.width}, {"v", config.width}}),
      output_(weights / "attn.proj", config.width, config.width),
      norm2_(weights / "norm2", config.width, config.norm_epsilon),
      expand_(weights / "mlp.fc1", config.width, config.hidden_width),
      contract_(weights / "mlp.fc2", config.hidden_width, config.width) {
  if (!config.layer_scale) return;
  scale1_ = Parameter(weights / "ls1", "gamma", {config.width});
  scale2_ = Parameter(weights / "ls2", "gamma", {config.width});
}

at::Tensor VisionTransformer::Layer::operator()(const at::Tensor& input, const Rotation& rotation,
                                                const Pass& pass) const {
  const auto gate = [&](const Parameter& scale) {
    return config_.layer_scale ? scale.in(pass).repeat({input.size(0), 1, 1}) : at::Tensor();
  };
  Residual stream(input);
  Tensors qkv = qkv_(norm1_(stream, pass), pass);
  if (rotation.cosines.defined()) {
    const Heads heads = heads_of({{qkv[0]}, {qkv[1]}, {qkv[2]}}, config_.width / config_.heads, rotation);
    qkv = {heads.query.flatten(2), heads.key.flatten(2), heads.value.flatten(2)};
  }
  stream.add(output_(attention_product(qkv[0], qkv[1], qkv[2], config_.heads), pass), gate(scale1_));
  at::Tensor hidden = expand_(norm2_(stream, pass), pass);
  at::gelu_(hidden, config_.tanh_gelu ? "tanh" : "none");
  return stream.add(contract_(hidden, pass), gate(scale2_)).sum();
}

VisionTransformer::VisionTransformer(const Weights& weights, const VisionConfig& config)
    : config_(config),
      device_(weights.options().device()),
      patches_(weights / "patch_embed.proj", 3 * config.frames * config.patch * config.patch, config.width),
      positions_(
          weights.get("pos_embed", {config.grid * config.grid + (config.class_token ? 1 : 0), config.width})
              .to(at::kFloat)) {
  if (config.class_token) class_token_ = weights.get("cls_token", {1, 1, config.width}) + positions_[0];
  for (std::int64_t index = 0; index < config.blocks; ++index)
    blocks_.emplace_back(weights.block("blocks", index), config);
  if (config.final_norm) norm_.emplace(weights / "norm", config.width, config.norm_epsilon);
}

at::Tensor VisionTransformer::patch_positions(std::int64_t rows, std::int64_t columns) const {
  at::Tensor learned = positions_.slice(0, config_.class_token ? 1 : 0);
  if (rows == config_.grid && columns == config_.grid) return learned;
  const at::Tensor square = learned.view({1, config_.grid, config_.grid, -1}).permute({0, 3, 1, 2});
  const at::Tensor fitted = config_.resampling == PositionResampling::bicubic
                                ? at::upsample_bicubic2d(square, {rows, columns}, /*align_corners=*/false)
                                : at::upsample_bilinear2d(square, {rows, columns}, /*align_corners=*/true);
  return fitted.permute({0, 2, 3, 1}).reshape({rows * columns, -1});
}

// A quarter of a head's values turn with the row, and the next quarter with the column.
Rotation VisionTransformer::patch_rotation(std::int64_t rows, std::int64_t columns) const {
  if (config_.rope_theta <= 0) return {};
  const std::int64_t count = config_.width / config_.heads / 4;
  const at::Tensor frequencies = at::pow(config_.rope_theta, at::arange(count, at::kFloat) / -count);
  const at::Tensor places =
      at::cartesian_prod({at::arange(rows, at::kFloat), at::arange(columns, at::kFloat)});
  const at::Tensor angles =
      uploaded((places.unsqueeze(2) * frequencies).view({rows * columns, 1, -1}), device_);
  const at::Tensor sines = angles.sin();
  return {angles.cos().repeat({1, 1, 2}), at::cat({-sines, sines}, 2)};
}

at::Tensor VisionTransformer::embedded(const at::Tensor& pixels) const {
  const std::int64_t batch = pixels.size(0);
  const std::int64_t rows = pixels.size(2) / config_.patch;
  const std::int64_t columns = pixels.size(3) / config_.patch;
  const at::Tensor patches = uploaded(pixels, device_)
                                 .reshape({batch, 3, 1, rows, config_.patch, columns, config_.patch})
                                 .expand({-1, -1, config_.frames, -1, -1, -1, -1})
                                 .permute({0, 3, 5, 1, 2, 4, 6})
                                 .reshape({batch, rows * columns, -1});
  at::Tensor tokens = patches_(patches, {}) + patch_positions(rows, columns);
  if (!config_.class_token) return tokens;
  return at::cat({class_token_.expand({batch, -1, -1}), tokens}, 1);
}

VisionStates VisionTransformer::operator()(const at::Tensor& pixels,
                                           const std::vector<std::int64_t>& taps) const {
  const Inference inference;
  const Pass pass;
  const Rotation rotation = patch_rotation(pixels.size(2) / config_.patch, pixels.size(3) / config_.patch);
  VisionStates states{.tokens = embedded(pixels)};
  for (std::int64_t index = 0; index < config_.blocks; ++index) {
    states.tokens = blocks_[index](states.tokens, rotation, pass);
    if (std::ranges::count(taps, index) > 0) states.tapped.push_back(states.tokens);
  }
  if (norm_) {
    Residual stream(states.tokens);
    states.tokens = (*norm_)(stream, pass);
  }
  return states;
}

}  // namespace halftune
