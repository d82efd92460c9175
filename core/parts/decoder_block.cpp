#include "parts/decoder_block.h"

#include <ATen/ATen.h>

#include "nn/ops/gating.h"

namespace halftune {
namespace {

std::variant<DecoderAttention, GatedDeltaNet> mixer_of(const Weights& weights, const LanguageConfig& config,
                                                       const BlockConfig& block) {
  if (block.attention() != nullptr)
    return DecoderAttention(weights / "self_attn", config, *block.attention());
  return GatedDeltaNet(weights / "linear_attn", config.width, *block.delta_net(), config.norm_epsilon);
}

void add_output(Residual& stream, const at::Tensor& output, const std::optional<RmsNorm>& norm,
                const Pass& pass) {
  if (norm) return norm->add_to(stream, output, pass);
  stream.add(output);
}

}  // namespace

// Where outputs have norms, post_attention_layernorm is one of those, and not that of the next layers' input.
DecoderBlock::DecoderBlock(const Weights& weights, const LanguageConfig& config, std::size_t index)
    : shares_keys_(std::ranges::count(config.blocks, index, &BlockConfig::keys_from) > 0),
      activation_(config.activation),
      mixer_norm_(decoder_norm(weights / "input_layernorm", config.width, config)),
      mixer_(mixer_of(weights, config, config.blocks[index])),
      feed_forward_norm_(decoder_norm(
          weights / (config.output_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm"),
          config.width, config)),
      gated_(weights / "mlp", {"gate_proj", "up_proj"}, config.width, config.blocks[index].hidden_width,
             bias_if(config.feed_forward_bias), config.activation),
      down_(weights / "mlp.down_proj", config.blocks[index].hidden_width, config.width,
            bias_if(config.feed_forward_bias)) {
  const auto norm = [&](const char* name) { return decoder_norm(weights / name, config.width, config); };
  if (config.output_norms) {
    mixer_output_norm_ = norm("post_attention_layernorm");
    feed_forward_output_norm_ = norm("post_feedforward_layernorm");
  }
  if (config.per_layer_width > 0) {
    const Linear gate(weights / "per_layer_input_gate", config.width, config.per_layer_width, Bias::without);
    const Linear projection(weights / "per_layer_projection", config.per_layer_width, config.width,
                            Bias::without);
    per_layer_.emplace(PerLayerBranch{gate, projection, norm("post_per_layer_input_norm")});
  }
  if (config.block_scalars) scalar_.emplace(weights, "layer_scalar", Shape{1});
}

at::Tensor DecoderBlock::mixed(const at::Tensor& input, const TokenPlaces& places, const Pass& pass,
                               Tensors& shared) const {
  if (const auto* attention = std::get_if<DecoderAttention>(&mixer_))
    return (*attention)(input, places, pass, shared);
  const auto& net = std::get<GatedDeltaNet>(mixer_);
  if (places.state != nullptr) return net(input, *places.state, pass);
  return net(input, AttentionReach{.lengths = places.lengths, .starts = places.starts}, pass);
}

Tensors DecoderBlock::operator()(const at::Tensor& states, const TokenPlaces& places, const Pass& pass,
                                 const Tensors& own_input, Tensors shared) const {
  const bool wide = places.keeps_range;
  Residual stream(states);
  add_output(stream, mixed(mixer_norm_(stream, pass), places, pass, shared), mixer_output_norm_, pass);
  if (!shares_keys_ || places.past != nullptr) shared.clear();
  add_output(stream, down_(gated_(feed_forward_norm_(stream, pass), pass, wide), pass, wide),
             feed_forward_output_norm_, pass);
  if (per_layer_) {
    const at::Tensor gate = per_layer_->gate(stream.sum(), pass, wide);
    const at::Tensor opened = gated(activation_, gate, own_input.front().to(gate.scalar_type()));
    per_layer_->norm.add_to(stream, per_layer_->projection(opened, pass, wide), pass);
  }
  shared.insert(shared.begin(), scalar_ ? stream.sum() * scalar_->in(pass) : stream.sum());
  return shared;
}

}  // namespace halftune
