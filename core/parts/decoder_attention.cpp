#include "parts/decoder_attention.h"

#include <ATen/ATen.h>

#include "device/parallel.h"
#include "nn/inference.h"
#include "nn/ops/attention.h"
#include "nn/ops/gating.h"
#include "nn/ops/split.h"

namespace halftune {
namespace {

std::vector<RowSlice> projections_of(const AttentionConfig& config) {
  std::vector<RowSlice> slices = {{"q_proj", config.heads * config.head_width * (config.gated ? 2 : 1)}};
  if (config.keys_from) return slices;
  slices.push_back({"k_proj", config.key_heads * config.head_width});
  if (!config.values_are_keys) slices.push_back({"v_proj", config.key_heads * config.head_width});
  return slices;
}

// The operands are [tokens, heads, head width], and end in the pads.
at::Tensor padded_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                            std::int64_t length) {
  const auto text = [&](const at::Tensor& tokens) { return tokens.slice(0, 0, length); };
  const auto in_a_batch = [](const at::Tensor& tokens) { return tokens.flatten(1).unsqueeze(0); };
  const at::Tensor own = causal_attention(text(queries), text(keys), text(values), {{length}}).flatten(1);
  const at::Tensor pads = attention_product(in_a_batch(queries.slice(0, length)), in_a_batch(text(keys)),
                                            in_a_batch(text(values)), queries.size(1));
  return at::cat({own, pads.squeeze(0)});
}

at::Tensor attend_by_text(const Heads& heads, const std::vector<CachedText>& texts, std::int64_t window) {
  Tensors results(texts.size());
  const auto attend = [&](std::int64_t index) {
    const Inference inference;
    const CachedText& text = texts[index];
    const auto own = [&](const at::Tensor& all) { return all.narrow(0, text.first, text.count); };
    results[index] =
        cached_attention(own(heads.query), own(heads.key), own(heads.value), *text.past, text.place, window);
  };
  // A single token's work is too little to share, so a CPU's threads take a text each.
  const auto longer = std::ranges::find_if(texts, [](const CachedText& text) { return text.count > 1; });
  const std::int64_t shared = heads.query.is_cpu() ? longer - texts.begin() : 0;
  if (shared > 0) in_parallel(shared, attend);
  for (std::int64_t index = shared; index < std::ssize(texts); ++index) attend(index);
  return at::cat(results);
}

}  // namespace

RmsNorm decoder_norm(const Weights& weights, std::int64_t width, const LanguageConfig& model) {
  return {weights, width, model.norm_epsilon,
          model.norms_add_one ? NormScale::one_plus_weight : NormScale::weight};
}

DecoderAttention::DecoderAttention(const Weights& weights, const LanguageConfig& model,
                                   const AttentionConfig& config)
    : config_(config),
      epsilon_(model.norm_epsilon),
      projections_(weights, model.width, projections_of(config), bias_if(config.projection_bias)),
      output_(weights / "o_proj", config.heads * config.head_width, model.width,
              bias_if(config.output_bias)) {
  if (!config.head_norms) return;
  query_norm_ = decoder_norm(weights / "q_norm", config.head_width, model);
  if (!config.keys_from) key_norm_ = decoder_norm(weights / "k_norm", config.head_width, model);
}

Heads DecoderAttention::heads(Tensors projected, const Rotation& rotation, const Pass& pass) const {
  const auto part = [&](const at::Tensor& tokens, const std::optional<RmsNorm>& norm) {
    return norm ? norm->of_heads(tokens, pass) : Projected{tokens};
  };
  Projections parts;
  parts.query = part(projected[0], query_norm_);
  if (!config_.keys_from) {
    parts.key = part(projected[1], key_norm_);
    parts.value.tokens = projected.back();
    if (config_.value_norm) parts.value.norm = {.epsilon = epsilon_, .dtype = projected.back().scalar_type()};
  }
  projected.clear();
  return heads_of(std::move(parts), config_.head_width, rotation);
}

at::Tensor DecoderAttention::attend(const Heads& heads, const TokenPlaces& places) const {
  const auto& [queries, keys, values] = heads;
  if (!places.texts.empty()) return attend_by_text(heads, places.texts, config_.window).flatten(1);
  if (places.past != nullptr)
    return cached_attention(queries, keys, values, *places.past, places.cached, config_.window).flatten(1);
  if (places.pads > 0) return padded_attention(queries, keys, values, places.lengths.front());
  return causal_attention(queries, keys, values, {places.lengths, config_.window, places.starts}).flatten(1);
}

at::Tensor DecoderAttention::operator()(const at::Tensor& input, const TokenPlaces& places, const Pass& pass,
                                        Tensors& shared) const {
  Tensors projected = projections_(input, pass);
  at::Tensor gates;
  if (config_.gated) {
    const Tensors both =
        split_views(projected[0].unflatten(1, {config_.heads, -1}), {config_.head_width, config_.head_width});
    projected[0] = both[0].flatten(1);
    gates = both[1].flatten(1);
  }
  Heads own = heads(std::move(projected), places.rotation, pass);
  if (!shared.empty()) std::tie(own.key, own.value) = std::tie(shared[0], shared[1]);
  shared = {own.key, own.value};
  const at::Tensor result = attend(own, places);
  return output_(gates.defined() ? gated(GateActivation::sigmoid, gates, result) : result, pass,
                 places.keeps_range);
}

}  // namespace halftune
