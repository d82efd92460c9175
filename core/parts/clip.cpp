#include "parts/clip.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/ops/attention.h"

namespace halftune {

ClipTextEncoder::Layer::Layer(const Weights& weights, const ClipConfig& config)
    : norm1_(weights / "layer_norm1", config.width),
      qkv_(weights / "self_attn", config.width,
           {{"q_proj", config.width}, {"k_proj", config.width}, {"v_proj", config.width}}),
      output_(weights / "self_attn.out_proj", config.width, config.width),
      norm2_(weights / "layer_norm2", config.width),
      expand_(weights / "mlp.fc1", config.width, config.hidden_width),
      contract_(weights / "mlp.fc2", config.hidden_width, config.width),
      heads_(config.heads),
      activation_(config.activation) {}

at::Tensor ClipTextEncoder::Layer::operator()(const at::Tensor& input, const Pass& pass) const {
  Residual stream(input);
  const Tensors qkv = qkv_(norm1_(stream, pass), pass);
  stream.add(output_(attention_product(qkv[0], qkv[1], qkv[2], heads_, /*causal=*/true), pass));
  const at::Tensor hidden = expand_(norm2_(stream, pass), pass);
  const at::Tensor active =
      activation_ == ClipActivation::gelu ? at::gelu(hidden) : hidden * at::sigmoid(1.702 * hidden);
  return stream.add(contract_(active, pass)).sum();
}

ClipTextEncoder::ClipTextEncoder(const Weights& weights, const ClipConfig& config)
    : added_tokens_(concat(weights.path(), ".", added_tokens_name)),
      penultimate_(config.penultimate),
      last_block_(static_cast<std::size_t>(config.blocks - 1 - config.skipped_blocks)),
      token_embedding_(weights / "text_model.embeddings.token_embedding", "weight",
                       {config.vocabulary, config.width}),
      position_embedding_(weights / "text_model.embeddings.position_embedding", "weight",
                          {clip_positions, config.width}),
      final_norm_(weights / "text_model.final_layer_norm", config.width) {
  for (std::int64_t index = 0; index < config.blocks; ++index) {
    blocks_.emplace_back(weights.block("text_model.encoder.layers", index), config);
  }
  if (config.pooled_width > 0) {
    projection_.emplace(weights / "text_projection", config.width, config.pooled_width, Bias::without);
  }
}

at::Tensor ClipTextEncoder::embedded(const at::Tensor& ids, const Pass& pass) const {
  const at::Tensor table = token_embedding_.in(pass);
  const at::Tensor places = uploaded(ids, table.device());
  const at::Tensor is_added = places.ge(first_added_id);
  at::Tensor tokens = at::embedding(table, places.masked_fill(is_added, clip_end_id));
  if (const at::Tensor added = pass.tuned(added_tokens_); added.defined()) {
    const at::Tensor vectors = at::embedding(added, (places - first_added_id).clamp_min(0));
    tokens = at::where(is_added.unsqueeze(2), vectors.to(tokens.scalar_type()), tokens);
  }
  return tokens + position_embedding_.in(pass);
}

ClipOutput ClipTextEncoder::operator()(const at::Tensor& ids, const Pass& pass) const {
  at::Tensor tokens = embedded(ids, pass);
  for (std::size_t index = 0; index < last_block_; ++index) {
    tokens = blocks_[index](tokens, pass);
  }

  ClipOutput output{.states = tokens};
  if (penultimate_ && !projection_) return output;
  Residual stream(blocks_[last_block_](tokens, pass));
  const at::Tensor last = final_norm_(stream, pass);
  if (!penultimate_) output.states = last;
  if (projection_) {
    const at::Tensor first_end = uploaded(ids.eq(clip_end_id).to(at::kInt).argmax(1), last.device());
    output.pooled = (*projection_)(last.take_along_dim(first_end.view({-1, 1, 1}), 1).squeeze(1), pass);
  }
  return output;
}

}  // namespace halftune
