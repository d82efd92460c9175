#include "families/anima/conditioner.h"

#include <ATen/ATen.h>

#include "device/transfer.h"

namespace halftune::anima {
namespace {

constexpr double conditioner_epsilon = 1e-6;
constexpr flow::AttentionNames conditioner_names{"q_proj", "k_proj", "v_proj", "o_proj", "q_norm", "k_norm"};

}  // namespace

Conditioner::Layers::Layers(const Weights& weights, const flow::TransformerConfig& config)
    : self_norm(weights / "norm_self_attn", config.text_block.width, conditioner_epsilon),
      cross_norm(weights / "norm_cross_attn", config.text_block.width, conditioner_epsilon),
      mlp_norm(weights / "norm_mlp", config.text_block.width, conditioner_epsilon),
      self_attention(weights / "self_attn", config.text_block, conditioner_epsilon, conditioner_names),
      cross_attention(weights / "cross_attn", config.text_block, config.text_width, conditioner_epsilon,
                      conditioner_names),
      mlp(weights / "mlp", {"0", "2"},
          {config.text_block.width, config.text_block.hidden_width, config.text_block.width},
          flow::Activation::gelu, Bias::with) {}

at::Tensor Conditioner::Layers::operator()(const at::Tensor& input, const at::Tensor& states,
                                           const Rotation& rotation, const Pass& pass) const {
  Residual stream(input);
  stream.add(self_attention(self_norm(stream, pass), rotation, pass));
  const Heads heads = cross_attention.heads(cross_norm(stream, pass), states, rotation, pass);
  stream.add(cross_attention.output(flow::attention_of(heads), pass));
  return stream.add(mlp(mlp_norm(stream, pass), pass)).sum();
}

Conditioner::Conditioner(const Weights& weights, const flow::TransformerConfig& config)
    : sizes_(config.text_block),
      embeddings_((weights / "embed").get("weight", {config.vocabulary, sizes_.width})),
      blocks_(flow::blocks_of<Layers>(weights, "blocks", config.text_depths[0], config)),
      exit_(weights / "out_proj", sizes_.width, sizes_.width),
      exit_norm_(weights / "norm", sizes_.width, conditioner_epsilon) {}

at::Tensor Conditioner::operator()(const at::Tensor& states, const TokenIds& t5_ids, const Pass& pass) const {
  // The tokens and the states both count from 0.
  const Rotation rotation = flow::Positions({{sizes_.head_width}}, states.device())
                                .line(std::max(std::ssize(t5_ids), states.size(1)), {0}, {1})
                                .rotation(Pairing::halves);
  at::Tensor tokens =
      embeddings_.index_select(0, uploaded(at::tensor(t5_ids), states.device())).to(at::kFloat).unsqueeze(0);
  for (const auto& block : blocks_) tokens = block(tokens, states, rotation, pass);
  return exit_norm_(exit_(tokens, pass), pass);
}

}  // namespace halftune::anima
