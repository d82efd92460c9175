#pragma once

#include "nn/cuda/rows.h"

// The gated delta rule, in the terms of nn/ops/delta_rule_paths.h. Chunks lie on a fixed grid, and a text
// starts with a decay to nothing. Products take fp16 whatever the model's type, since that is eight times as
// exact as bf16, and Turing has it. So queries have unit length here, and gradients are scaled to its range.
namespace halftune::cuda {

inline constexpr int delta_width = 128;  // of every head
inline constexpr int delta_taps = 4;
inline constexpr int delta_chunk = 32;

inline constexpr int delta_row_threads = delta_chunk * delta_width / pack_size;
// The convolution's backward pass reads some tokens beyond those that its block writes.
inline constexpr int delta_backward_rows = delta_chunk - (delta_taps - 1);
inline constexpr int delta_scan_threads = 128;
// A warp takes sixteen of a head's columns.
inline constexpr int delta_head_threads = delta_width / 16 * warp_size;

// For each token of a chunk.
struct DeltaFactors {
  float remains[delta_chunk];  // e
  float lasts[delta_chunk];    // f
  float writes[delta_chunk];   // b
  float peaks[delta_chunk];    // by which its output's gradient was divided
};

struct DeltaArguments {
  struct Inputs {
    Rows mixed, gates, writes, decays;
  };

  int tokens, chunks, key_heads, value_heads;
  Pointer<int> starts;  // null for a lone text
  int texts;
  int earlier;  // rows of `mixed` before the first token
  Pointer<float> taps, rates, biases, norm;
  float epsilon;
  Inputs inputs;
  Rows output;  // or its gradient, if the next are given
  Inputs gradients;
  Pointer<float> memory;  // optional

  // What the kernels hand each other. Each is [heads, chunks, ...], and in fp16 unless it says otherwise.
  Pointer<unsigned short> heads;    // Q, K and V, each [tokens, width]
  Pointer<unsigned short> squares;  // the inverse in N, Q K' * D, and D
  Pointer<DeltaFactors> factors;
  Pointer<unsigned short> outputs;  // O, and then its gradient
  // The backward pass's alone.
  Pointer<unsigned short> written, for_targets;    // N, and the gradient of b (V - e K S)
  Pointer<unsigned short> memories, for_memories;  // S before the chunk, and the gradient of that after it
  Pointer<float> for_heads;                        // of Q and K
  Pointer<float> peaks;                            // the largest of each value head's
};

}  // namespace halftune::cuda
