#pragma once

#include <functional>

#include "parts/decoder.h"

namespace halftune {

struct GenerationOptions {
  std::int64_t max_tokens = 0;
  double temperature = 0;  // 0: always the likeliest token
  double top_p = 1;
  std::uint64_t seed = 0;
  std::int64_t known_ids = 0;  // a model may have more rows than its tokenizer has tokens
};

// Hands `take` one token after another, until it returns false. Throws RunError if the model overflows.
void generate(const Decoder& model, const Pass& pass, const std::vector<std::int64_t>& prompt,
              const GenerationOptions& options, const std::function<bool(std::int64_t)>& take);

}  // namespace halftune
