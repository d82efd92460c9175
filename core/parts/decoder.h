#pragma once

#include "parts/decoder_block.h"
#include "parts/language_model.h"
#include "parts/token_embeddings.h"

namespace halftune {

// The transformer decoder that most language models are.
class Decoder final : public LanguageModel {
 public:
  // `head` is unused if the embeddings are tied.
  Decoder(const Weights& body, const Weights& head, LanguageConfig config);

  at::Tensor host_rows(const at::Tensor& ids) const override { return embeddings_.host_rows(ids); }
  at::Tensor states(const PackedTexts& texts, const Pass& pass) const override;
  at::Tensor next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const override;
  at::Tensor logits(const at::Tensor& states, const Pass& pass) const override;
  at::Tensor losses(const at::Tensor& states, const at::Tensor& targets, const Pass& pass) const override;

 private:
  // The logits after the last of those tokens.
  at::Tensor read(const PackedTexts& text, const CachePlace& place, std::vector<BlockPast>& past,
                  const Pass& pass) const;

  LanguageConfig config_;
  at::Device device_;
  TokenEmbeddings embeddings_;
  std::vector<Block<DecoderBlock>> blocks_;
  bool is_fed_ = false;
  RmsNorm norm_;
  std::string head_path_;  // a tied head is adapted apart from the embeddings
  Parameter head_;
};

// Whether a full fine-tune leaves that tensor alone: the per-layer embeddings, which stay in their file, and
// the blocks' scalars, which transformers does not train either.
inline bool stays_frozen(std::string_view path) {
  return path.starts_with("model.embed_tokens_per_layer.") || path.ends_with(".layer_scalar");
}

// From the components "model" and, unless the embeddings are tied, "lm_head".
std::unique_ptr<LanguageModel> load_decoder(const LanguageConfig& config, const WeightSource& weights);

}  // namespace halftune
