#pragma once

#include <functional>

#include "parts/decoder_block.h"
#include "parts/key_value_cache.h"
#include "parts/token_embeddings.h"

namespace halftune {

// The next tokens of several texts, one text after another.
struct DecodingBatch {
  struct Text {
    KeyValueCache* cache = nullptr;  // which they go on from, and are added to
    std::int64_t count = 0;
  };

  std::vector<Text> texts;
  std::vector<std::int64_t> ids;
  at::Tensor angles;  // as rope_angles gives them
  // Optional. It may change a block's input, [tokens, width] in fp32, in place.
  std::function<void(std::size_t block, const at::Tensor& sum)> edit_input;
};

// A decoder that writes several texts at once, with no adapter. Each block has attention with keys of its
// own.
class BatchDecoder {
 public:
  // `head` is unused if the embeddings are tied.
  BatchDecoder(const Weights& body, const Weights& head, const LanguageConfig& config);

  // [texts, vocabulary] in fp32: those of the token after each text. Each cache's capacity must suffice.
  at::Tensor next_logits(const DecodingBatch& batch) const;

 private:
  LanguageConfig config_;
  at::Device device_;
  TokenEmbeddings embeddings_;
  RmsNorm norm_;
  at::Tensor head_;
  std::vector<Block<DecoderBlock>> blocks_;
};

}  // namespace halftune
