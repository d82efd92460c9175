#pragma once

#include "formats/language_config.h"
#include "nn/block.h"
#include "nn/layers.h"
#include "nn/ops/pointwise.h"

// The decoder of Llama, Mistral and Qwen. Texts lie one after another with no padding, and do not see each
// other. The sum that runs through the blocks is fp32 in every precision, since real models take it to
// fp16's limit.
namespace halftune {

struct PastTokens {
  at::Tensor keys;
  at::Tensor values;
};

// What a decoder has read of one text so far. It belongs to the caller.
struct KeyValueCache {
  std::int64_t length = 0;
  std::vector<PastTokens> blocks;

  // The length that it can reach before it must grow, once it has read something.
  std::int64_t room() const { return blocks.front().keys.size(0); }
};

class DecoderBlock {
 public:
  struct Places {
    std::vector<std::int64_t> lengths;  // of each text, with its cached tokens
    Rotation rotation;
  };

  DecoderBlock(const Weights& weights, const LanguageConfig& config, std::int64_t window);
  at::Tensor operator()(const at::Tensor& states, const Places& places, const Pass& pass,
                        PastTokens* past = nullptr) const;

 private:
  at::Tensor attend(const at::Tensor& input, const Places& places, const Pass& pass, PastTokens* past) const;

  std::int64_t head_width_;
  std::int64_t window_;
  RmsNorm attention_norm_;
  Linear query_, key_, value_, output_;
  std::optional<RmsNorm> query_norm_, key_norm_;
  RmsNorm feed_forward_norm_;
  Linear gate_, up_, down_;
};

class Decoder {
 public:
  // `head` is unused if the embeddings are tied.
  Decoder(const Weights& body, const Weights& head, LanguageConfig config);

  // [tokens, width], from the ids of texts of those lengths. The model must outlive the backward pass.
  at::Tensor states(const at::Tensor& ids, const std::vector<std::int64_t>& lengths, const Pass& pass) const;

  // The logits of the token after these ids, which go on from the cache and are added to it.
  at::Tensor next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const;

  at::Tensor logits(const at::Tensor& states) const;

  // The cross-entropy of each target, given the state before it.
  at::Tensor losses(const at::Tensor& states, const at::Tensor& targets, const Pass& pass) const;

  const NamedTensors& tensors() const { return tensors_; }
  const NamedStores& stores() const { return stores_; }

 private:
  at::Tensor embed(const at::Tensor& ids) const;

  LanguageConfig config_;
  at::Tensor embeddings_;
  std::vector<Block<DecoderBlock>> blocks_;
  RmsNorm norm_;
  std::string head_path_;
  at::Tensor head_;
  NamedTensors tensors_;
  NamedStores stores_;
};

}  // namespace halftune
