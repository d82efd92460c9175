#pragma once

#include <cstdint>
#include <span>

namespace halftune {

struct TokenDraw {
  double temperature = 0;  // 0: always the likeliest token
  double top_p = 1;
  double chance = 0;  // from 0 to 1
};

// With the tokens ranked by their logits, and equal ones by their ids, the first at which their probabilities
// add up to `chance` of what the first that reach top_p have together. -1 if a logit is not finite.
std::int64_t choose_token(std::span<const float> logits, const TokenDraw& draw);

}  // namespace halftune
