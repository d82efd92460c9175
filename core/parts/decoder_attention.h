#pragma once

#include "formats/language_config.h"
#include "nn/block.h"
#include "nn/layers.h"
#include "nn/ops/cached_attention.h"

namespace halftune {

struct DeltaNetState;

// One of several texts that have past tokens, and its rows among the latest.
struct CachedText {
  std::int64_t first = 0;
  std::int64_t count = 0;
  CachePlace place;
  PastTokens* past = nullptr;
};

// Where the tokens that one block of a decoder reads lie in their texts.
struct TokenPlaces {
  std::vector<std::int64_t> lengths;  // of each text
  Rotation rotation;
  std::int64_t pads = 0;  // follow a single text. They see all of it, and no token sees them.
  at::Tensor starts;      // as an AttentionReach's
  // For passes with no rescue: in fp16, what a block adds to the sum may pass that type's range.
  bool keeps_range = false;

  // Where there are past tokens, instead of the lengths. A block uses the one that its mixer has.
  CachePlace cached;
  PastTokens* past = nullptr;
  DeltaNetState* state = nullptr;
  std::vector<CachedText> texts;  // in place of those three
};

// One of the RMSNorms of a decoder.
RmsNorm decoder_norm(const Weights& weights, std::int64_t width, const LanguageConfig& model);

class DecoderAttention {
 public:
  DecoderAttention(const Weights& weights, const LanguageConfig& model, const AttentionConfig& config);

  // `shared` has the keys and values of an earlier block, if it reads those and there are no past tokens.
  // Otherwise it receives its own.
  at::Tensor operator()(const at::Tensor& input, const TokenPlaces& places, const Pass& pass,
                        Tensors& shared) const;

 private:
  Heads heads(Tensors projected, const Rotation& rotation, const Pass& pass) const;
  at::Tensor attend(const Heads& heads, const TokenPlaces& places) const;

  AttentionConfig config_;
  double epsilon_;
  SlicedLinear projections_;  // of the queries, and of any keys and values of its own
  Linear output_;
  std::optional<RmsNorm> query_norm_, key_norm_;
};

}  // namespace halftune
