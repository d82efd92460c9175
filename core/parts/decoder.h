#pragma once

#include "nn/block.h"
#include "nn/ops/heads.h"
#include "parts/language_model.h"

// The transformer decoder that most language models are. The sum that runs through the blocks is fp32 in
// every precision, since real models take it to fp16's limit.
namespace halftune {

class DecoderBlock {
 public:
  struct Places {
    std::vector<std::int64_t> lengths;  // of each text
    Rotation rotation;
    std::int64_t pads = 0;  // follow a single text. They see all of it, and no token sees them.
    at::Tensor starts;      // as an AttentionReach's
    CachePlace cached;      // where there are past tokens, instead of the lengths
  };

  // With `keeps_range`, what a block adds to the sum may pass fp16's range. It is for passes with no rescue.
  DecoderBlock(const Weights& weights, const LanguageConfig& config, std::size_t index,
               bool keeps_range = false);
  at::Tensor operator()(const at::Tensor& states, const Places& places, const Pass& pass,
                        PastTokens* past = nullptr) const;

 private:
  at::Tensor attend(const at::Tensor& input, const Places& places, const Pass& pass, PastTokens* past) const;
  at::Tensor projected(const Linear& layer, const at::Tensor& input, const Pass& pass) const;

  bool scales_outputs_;
  std::int64_t head_width_;
  std::int64_t window_;
  RmsNorm attention_norm_;
  SlicedLinear qkv_;
  Linear output_;
  std::optional<RmsNorm> query_norm_, key_norm_;
  RmsNorm feed_forward_norm_;
  GatedLinear gated_;
  Linear down_;
};

class Decoder final : public LanguageModel {
 public:
  // `head` is unused if the embeddings are tied.
  Decoder(const Weights& body, const Weights& head, LanguageConfig config);

  at::Tensor states(const PackedTexts& texts, const Pass& pass) const override;
  at::Tensor next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const override;
  at::Tensor logits(const at::Tensor& states, const Pass& pass) const override;
  at::Tensor losses(const at::Tensor& states, const at::Tensor& targets, const Pass& pass) const override;

 private:
  at::Tensor embed(const at::Tensor& ids, const Pass& pass) const;
  at::Tensor read(const at::Tensor& ids, const at::Tensor& angles, const CachePlace& place,
                  std::vector<BlockPast>& past, const Pass& pass) const;

  LanguageConfig config_;
  std::string embeddings_path_;
  at::Tensor embeddings_;
  std::vector<Block<DecoderBlock>> blocks_;
  bool offloads_ = false;
  RmsNorm norm_;
  std::string head_path_;  // a tied head is adapted apart from the embeddings
  at::Tensor head_;
};

// From the components "model" and, unless the embeddings are tied, "lm_head".
std::unique_ptr<LanguageModel> load_decoder(const LanguageConfig& config, const WeightSource& weights);

}  // namespace halftune
