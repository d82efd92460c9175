#pragma once

#include "base/choices.h"
#include "formats/delta_net_config.h"
#include "nn/cpu/stretch.h"

// All of nn/ops/delta_rule.h for one key head of one text, in fp32 and with one rounding.
namespace halftune {

// The heads' widths are multiples of 8.
struct DeltaArrays {
  struct Rows {
    void* data = nullptr;
    std::int64_t step = 0;  // in values
  };
  struct Inputs {
    Rows mixed, gates, writes, decays;
  };

  DeltaNetConfig config;
  const float* taps = nullptr;
  const float* rates = nullptr;
  const float* biases = nullptr;
  const float* norm = nullptr;
  float epsilon = 0;
  Precision type = Precision::fp32;
  Inputs inputs;
  Rows output;  // or its gradient, if the next are given
  Inputs gradients;
  // Optional. It is read and updated, and the earlier taps' rows lie before the first of `mixed`.
  float* memory = nullptr;
};

inline constexpr std::int64_t delta_chunk_tokens = 32;

// Of the memories that the backward pass works out again, one before each chunk.
inline std::int64_t delta_memory_values(const DeltaNetConfig& config, std::int64_t length) {
  return divided_up(length, delta_chunk_tokens) * config.value_heads / config.key_heads * config.key_width *
         config.value_width;
}

void run_delta_head(const DeltaArrays& arrays, std::int64_t key_head, Stretch text);

}  // namespace halftune
