#include "parts/decoder.h"

#include <ATen/ATen.h>

#include <cmath>

#include "device/transfer.h"
#include "nn/ops/attention.h"
#include "nn/ops/cross_entropy.h"
#include "parts/rope.h"

namespace halftune {
namespace {

Bias bias_if(bool present) { return present ? Bias::with : Bias::without; }

// The store grows by doubling, so that a token's turn copies only that token.
at::Tensor appended(at::Tensor& store, const at::Tensor& latest, std::int64_t length) {
  const std::int64_t known = length - latest.size(0);
  if (!store.defined() || store.size(0) < length) {
    const at::Tensor larger = latest.new_empty({2 * length, latest.size(1), latest.size(2)});
    if (known > 0) larger.slice(0, 0, known).copy_(store.slice(0, 0, known));
    store = larger;
  }
  store.slice(0, known, length).copy_(latest);
  return store.slice(0, 0, length);
}

// The operands are [tokens, heads, head width], and end in the pads.
at::Tensor padded_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                            std::int64_t length) {
  const auto text = [&](const at::Tensor& tokens) { return tokens.slice(0, 0, length); };
  const auto for_each_head = [&](const at::Tensor& shared) {
    const std::int64_t copies = queries.size(1) / shared.size(1);
    return text(shared).unsqueeze(2).expand({-1, -1, copies, -1}).flatten(1).unsqueeze(0);
  };
  const at::Tensor own = causal_attention(text(queries), text(keys), text(values), {{length}}).flatten(1);
  const at::Tensor pads = attention_product(queries.slice(0, length).flatten(1).unsqueeze(0),
                                            for_each_head(keys), for_each_head(values), queries.size(1));
  return at::cat({own, pads.squeeze(0)});
}

}  // namespace

DecoderBlock::DecoderBlock(const Weights& weights, const LanguageConfig& config, std::int64_t window,
                           bool keeps_range)
    : scales_outputs_(keeps_range && weights.options().dtype() == at::kHalf && !config.output_bias &&
                      !config.feed_forward_bias),
      head_width_(config.head_width),
      window_(window),
      attention_norm_(weights / "input_layernorm", config.width, config.norm_epsilon),
      qkv_(weights / "self_attn", config.width,
           {{"q_proj", config.heads * head_width_},
            {"k_proj", config.key_heads * head_width_},
            {"v_proj", config.key_heads * head_width_}},
           bias_if(config.projection_bias)),
      output_(weights / "self_attn.o_proj", config.heads * head_width_, config.width,
              bias_if(config.output_bias)),
      feed_forward_norm_(weights / "post_attention_layernorm", config.width, config.norm_epsilon),
      gated_(weights / "mlp", {"gate_proj", "up_proj"}, config.width, config.hidden_width,
             bias_if(config.feed_forward_bias)),
      down_(weights / "mlp.down_proj", config.hidden_width, config.width, bias_if(config.feed_forward_bias)) {
  if (!config.head_norms) return;
  query_norm_.emplace(weights / "self_attn.q_norm", head_width_, config.norm_epsilon);
  key_norm_.emplace(weights / "self_attn.k_norm", head_width_, config.norm_epsilon);
}

at::Tensor DecoderBlock::attend(const at::Tensor& input, const Places& places, const Pass& pass,
                                PastTokens* past) const {
  Tensors qkv = qkv_(input, pass);
  const auto part = [&](std::size_t slice, const std::optional<RmsNorm>& norm) {
    const at::Tensor tokens = std::exchange(qkv[slice], {});
    return norm ? norm->of_heads(tokens, pass) : Projected{tokens};
  };
  auto [queries, keys, values] = heads_of({part(0, query_norm_), part(1, key_norm_), part(2, std::nullopt)},
                                          head_width_, places.rotation);
  if (past != nullptr) {
    keys = appended(past->keys, keys, places.lengths.front());
    values = appended(past->values, values, places.lengths.front());
  }
  if (places.pads > 0)
    return projected(output_, padded_attention(queries, keys, values, places.lengths.front()), pass);
  return projected(output_, causal_attention(queries, keys, values, {places.lengths, window_}).flatten(1),
                   pass);
}

at::Tensor DecoderBlock::projected(const Linear& layer, const at::Tensor& input, const Pass& pass) const {
  if (!scales_outputs_) return layer(input, pass);
  const at::Tensor peak =
      at::linalg_vector_norm(input, INFINITY, {-1}, /*keepdim=*/true, at::kFloat).clamp_min(1);
  return layer(input / peak, pass) * peak;
}

at::Tensor DecoderBlock::operator()(const at::Tensor& states, const Places& places, const Pass& pass,
                                    PastTokens* past) const {
  Residual stream(states);
  stream.add(attend(attention_norm_(stream, pass), places, pass, past));
  const at::Tensor input = feed_forward_norm_(stream, pass);
  return stream.add(projected(down_, gated_(input, pass, scales_outputs_), pass)).sum();
}

Decoder::Decoder(const Weights& body, const Weights& head, LanguageConfig config)
    : config_(std::move(config)),
      embeddings_path_((body / "embed_tokens").path()),
      embeddings_((body / "embed_tokens").get("weight", {config_.vocabulary, config_.width})),
      norm_(body / "norm", config_.width, config_.norm_epsilon),
      head_path_(head.path()),
      head_(config_.tied_embeddings ? embeddings_ : head.get("weight", {config_.vocabulary, config_.width})) {
  for (const std::int64_t window : config_.windows) {
    blocks_.emplace_back(body.block("layers", blocks_.size()), config_, window);
  }
}

at::Tensor Decoder::embed(const at::Tensor& ids, const Pass& pass) const {
  return embedding(embeddings_, uploaded(ids, embeddings_.device()), pass.low_rank(embeddings_path_));
}

at::Tensor Decoder::states(const at::Tensor& ids, const std::vector<std::int64_t>& lengths,
                           const Pass& pass) const {
  const DecoderBlock::Places places{lengths, rotation_for(config_, lengths, 0, embeddings_.device())};
  at::Tensor sum = embed(ids, pass);
  for (const auto& block : blocks_) sum = block(sum, places, pass);
  return norm_(sum, pass);
}

at::Tensor Decoder::next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const {
  const DecoderBlock::Places places{{cache.length + ids.size(0)},
                                    rotation_for(config_, {ids.size(0)}, cache.length, embeddings_.device())};
  cache.blocks.resize(blocks_.size());
  at::Tensor sum = embed(ids, pass);
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    sum = blocks_[index](sum, places, pass, &cache.blocks[index]);
  }
  cache.length += ids.size(0);
  return logits(norm_(sum.slice(0, -1), pass), pass).squeeze(0);
}

at::Tensor Decoder::logits(const at::Tensor& states, const Pass& pass) const {
  return vocabulary_logits(states, head_, pass.low_rank(head_path_));
}

at::Tensor Decoder::losses(const at::Tensor& states, const at::Tensor& targets, const Pass& pass) const {
  const auto of = [&](const at::Tensor& own) {
    return cross_entropies(own, head_, uploaded(targets, head_.device()), pass.low_rank(head_path_));
  };
  if (pass.watch == nullptr) return of(states.to(head_.scalar_type()));
  return pass.watch->run(config_.tied_embeddings ? embeddings_path_ : head_path_, states, of);
}

std::unique_ptr<LanguageModel> load_decoder(const LanguageConfig& config, const WeightSource& weights) {
  const Weights body = weights("model");
  return std::make_unique<Decoder>(body, weights("lm_head"), config);
}

}  // namespace halftune
