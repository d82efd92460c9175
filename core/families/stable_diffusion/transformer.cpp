#include "families/stable_diffusion/transformer.h"

#include <ATen/ATen.h>

#include "nn/ops/attention.h"
#include "nn/ops/gating.h"
#include "parts/resnet.h"

namespace halftune::stable_diffusion {

TransformerBlock::TransformerBlock(const Weights& weights, const UNetLevel& level, std::int64_t context_width)
    : norm1_(weights / "norm1", level.channels),
      self_attention_(weights / "attn1", level.channels, level.heads),
      norm2_(weights / "norm2", level.channels),
      query_(weights / "attn2.to_q", level.channels, level.channels, Bias::without),
      key_and_value_(weights / "attn2", context_width, {{"to_k", level.channels}, {"to_v", level.channels}},
                     Bias::without),
      output_(weights / "attn2.to_out.0", level.channels, level.channels),
      heads_(level.heads),
      norm3_(weights / "norm3", level.channels),
      expand_(weights / "ff.net.0.proj", level.channels, 8 * level.channels),
      contract_(weights / "ff.net.2", 4 * level.channels, level.channels) {}

at::Tensor TransformerBlock::cross_attention(const at::Tensor& tokens, const at::Tensor& context,
                                             const Pass& pass) const {
  const at::Tensor query = query_(tokens, pass);
  const Tensors from_context = key_and_value_(context, pass);
  return output_(attention_product(query, from_context[0], from_context[1], heads_), pass);
}

at::Tensor TransformerBlock::operator()(const at::Tensor& input, const at::Tensor& context,
                                        const Pass& pass) const {
  Residual stream(input);
  stream.add(self_attention_(norm1_(stream, pass), pass));
  stream.add(cross_attention(norm2_(stream, pass), context, pass));
  return stream.add(contract_(gated_gelu(expand_(norm3_(stream, pass), pass)), pass)).sum();
}

SpatialTransformer::Projection SpatialTransformer::projection(const Weights& weights,
                                                              const UNetConfig& config,
                                                              std::int64_t channels) {
  if (config.linear_projection) return Linear(weights, channels, channels);
  return Conv2d(weights, channels, channels, 1);
}

SpatialTransformer::SpatialTransformer(const Weights& weights, const UNetConfig& config,
                                       const UNetLevel& level, std::int64_t depth)
    : norm_(weights / "norm", config.groups, level.channels, 1e-6),
      entry_(projection(weights / "proj_in", config, level.channels)),
      exit_(projection(weights / "proj_out", config, level.channels)) {
  for (std::int64_t index = 0; index < depth; ++index) {
    blocks_.emplace_back(weights.block("transformer_blocks", index), level, config.context_width);
  }
}

at::Tensor SpatialTransformer::operator()(const at::Tensor& input, const at::Tensor& context,
                                          const Pass& pass) const {
  const bool linear = std::holds_alternative<Linear>(entry_);
  const at::Tensor normed = norm_(input, pass);
  at::Tensor tokens = linear ? std::get<Linear>(entry_)(to_tokens(normed), pass)
                             : to_tokens(std::get<Conv2d>(entry_)(normed, pass));
  for (const auto& block : blocks_) tokens = block(tokens, context, pass);
  return input + (linear ? to_map(std::get<Linear>(exit_)(tokens, pass), input)
                         : std::get<Conv2d>(exit_)(to_map(tokens, input), pass));
}

}  // namespace halftune::stable_diffusion
