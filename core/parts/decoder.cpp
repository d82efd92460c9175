#include "parts/decoder.h"

#include <ATen/ATen.h>

#include <cmath>

#include "device/transfer.h"
#include "nn/inference.h"
#include "nn/ops/attention.h"
#include "nn/ops/cross_entropy.h"
#include "parts/rope.h"

namespace halftune {
namespace {

Bias bias_if(bool present) { return present ? Bias::with : Bias::without; }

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

}  // namespace

DecoderBlock::DecoderBlock(const Weights& weights, const LanguageConfig& config, std::size_t index,
                           bool keeps_range)
    : scales_outputs_(keeps_range && weights.options().dtype() == at::kHalf &&
                      !config.blocks[index].attention()->output_bias && !config.feed_forward_bias),
      head_width_(config.blocks[index].attention()->head_width),
      window_(config.blocks[index].attention()->window),
      attention_norm_(weights / "input_layernorm", config.width, config.norm_epsilon),
      qkv_(weights / "self_attn", config.width,
           {{"q_proj", config.blocks[index].attention()->heads * head_width_},
            {"k_proj", config.blocks[index].attention()->key_heads * head_width_},
            {"v_proj", config.blocks[index].attention()->key_heads * head_width_}},
           bias_if(config.blocks[index].attention()->projection_bias)),
      output_(weights / "self_attn.o_proj", config.blocks[index].attention()->heads * head_width_,
              config.width, bias_if(config.blocks[index].attention()->output_bias)),
      feed_forward_norm_(weights / "post_attention_layernorm", config.width, config.norm_epsilon),
      gated_(weights / "mlp", {"gate_proj", "up_proj"}, config.width, config.blocks[index].hidden_width,
             bias_if(config.feed_forward_bias)),
      down_(weights / "mlp.down_proj", config.blocks[index].hidden_width, config.width,
            bias_if(config.feed_forward_bias)) {
  if (!config.blocks[index].attention()->head_norms) return;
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
    return projected(output_,
                     cached_attention(queries, keys, values, *past, places.cached, window_).flatten(1), pass);
  }
  if (places.pads > 0)
    return projected(output_, padded_attention(queries, keys, values, places.lengths.front()), pass);
  return projected(
      output_, causal_attention(queries, keys, values, {places.lengths, window_, places.starts}).flatten(1),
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
  for (std::size_t index = 0; index < config_.blocks.size(); ++index) {
    const DeclaredBlock declared = body.block("layers", index);
    offloads_ = offloads_ || declared.place.offloader != nullptr;
    blocks_.emplace_back(declared, config_, index);
  }
}

at::Tensor Decoder::embed(const at::Tensor& ids, const Pass& pass) const {
  return embedding(embeddings_, uploaded(ids, embeddings_.device()), pass.low_rank(embeddings_path_));
}

at::Tensor Decoder::states(const PackedTexts& texts, const Pass& pass) const {
  const at::Tensor angles = texts.angles.defined() ? texts.angles : rope_angles(config_, texts.lengths);
  const DecoderBlock::Places places{.lengths = texts.lengths,
                                    .rotation = rotation_by(angles, config_, embeddings_.device()),
                                    .starts = texts.starts};
  at::Tensor sum = embed(texts.ids, pass);
  for (const auto& block : blocks_) sum = block(sum, places, pass);
  return norm_(sum, pass);
}

at::Tensor Decoder::read(const at::Tensor& ids, const at::Tensor& angles, const CachePlace& place,
                         std::vector<BlockPast>& past, const Pass& pass) const {
  const DecoderBlock::Places places{.rotation = rotation_by(angles, config_, embeddings_.device()),
                                    .cached = place};
  past.resize(blocks_.size());
  at::Tensor sum = embed(ids, pass);
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    sum = blocks_[index](sum, places, pass, &past[index].tokens);
  }
  return logits(norm_(sum.slice(0, -1), pass), pass).squeeze(0);
}

at::Tensor Decoder::next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const {
  const Inference inference;
  const std::int64_t length = cache.length + ids.size(0);
  const at::Tensor angles = rope_angles(config_, {ids.size(0)}, cache.length);
  const auto has_kernel = [&](const BlockConfig& block) {
    return block.attention() == nullptr ||
           takes_cache_index(embeddings_.device(), block.attention()->head_width);
  };
  // Offloaded blocks are bound by the bus, which a replay would not speed up.
  const bool replays = !offloads_ && std::ranges::all_of(config_.blocks, has_kernel);
  at::Tensor result;
  if (replays && ids.size(0) == 1 && length <= cache.capacity) {
    if (!cache.step) {
      const auto step = [this, past = cache.blocks, pass](at::TensorList in) mutable {
        return read(in[0], in[1], {.index = in[2]}, past, pass);
      };
      cache.step = std::make_unique<Replayed>("generating text", embeddings_.device(), step, cache.states());
    }
    result = (*cache.step)({ids, angles, at::full({1}, cache.length, at::kInt)}).clone();
  } else {
    // The cache grows by doubling, and by more where each growth costs a capture.
    if (length > cache.capacity)
      cache.capacity = std::max(length, std::min(cache.most_tokens, 2 * length + (replays ? 1024 : 0)));
    cache.step.reset();
    result = read(ids, angles, {length, cache.capacity}, cache.blocks, pass);
  }
  cache.length = length;
  return result;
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
