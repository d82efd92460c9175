#pragma once

#include "nn/cuda/rows.h"

namespace halftune::cuda {

// One stream's queries, keys or values, as [examples, tokens, heads * head width].
struct HeadsPart {
  Rows from, to;
  Rows weight;  // of its RMSNorm, if it has one
  Rows input;   // of that norm, in the backward pass
  float weight_offset, epsilon;
  unsigned first_block;
  unsigned examples, tokens, heads;
  int first_position;  // in the rotation. Negative if it is not turned.
};

struct HeadsArguments {
  static constexpr int most_parts = 6;

  HeadsPart parts[most_parts];
  int part_count;
  Rows cosines, sines;  // [tokens, head width]
  int head_width;
  // Each thread has a pack of the head's first `split` values, and the one that is so many values on.
  int split;
  int lanes;    // threads for a head: a power of two
  bool halves;  // those two packs turn together, or else neighbours do
};

}  // namespace halftune::cuda
