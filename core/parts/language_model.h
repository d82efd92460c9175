#pragma once

#include <functional>

#include "formats/language_config.h"
#include "nn/layers.h"
#include "nn/weight_source.h"
#include "parts/key_value_cache.h"

namespace halftune {

// Texts that lie one after another, and do not see each other.
struct PackedTexts {
  at::Tensor ids;
  std::vector<std::int64_t> lengths;  // with starts, one that no text passes
  at::Tensor angles;                  // their rope_angles. If they are not given, they are made and uploaded.
  at::Tensor starts;                  // optional, as an AttentionReach's
  at::Tensor rows;                    // the model's host_rows of them. Likewise, if they are not given.
};

class LanguageModel {
 public:
  virtual ~LanguageModel() = default;

  // What a pass needs of the tables that stay in their file, for these ids. It is made on the host, so that a
  // replayed step can take it as an input. Undefined if the model has no such table.
  virtual at::Tensor host_rows(const at::Tensor& ids) const = 0;

  // [tokens, width]. The model must outlive the backward pass.
  virtual at::Tensor states(const PackedTexts& texts, const Pass& pass) const = 0;

  // The logits of the token after these ids, which go on from the cache and are added to it.
  virtual at::Tensor next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const = 0;

  virtual at::Tensor logits(const at::Tensor& states, const Pass& pass) const = 0;

  // The cross-entropy of each target, given the state before it. A target of -1 has none.
  virtual at::Tensor losses(const at::Tensor& states, const at::Tensor& targets, const Pass& pass) const = 0;
};

using LoadLanguageModel = std::unique_ptr<LanguageModel> (*)(const LanguageConfig&, const WeightSource&);

struct GenerationOptions {
  std::int64_t max_tokens = 0;
  double temperature = 0;  // 0: always the likeliest token
  double top_p = 1;
  std::uint64_t seed = 0;
  std::int64_t known_ids = 0;  // a model may have more rows than its tokenizer has tokens
};

// Hands `take` one token after another, until it returns false. Throws RunError if the model overflows.
void generate(const LanguageModel& model, const Pass& pass, const std::vector<std::int64_t>& prompt,
              const GenerationOptions& options, const std::function<bool(std::int64_t)>& take);

}  // namespace halftune
