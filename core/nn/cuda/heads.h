#pragma once

#include "nn/cuda/rows.h"

namespace halftune::cuda {

// One stream's queries, keys or values, as [examples, tokens, heads * head width].
struct HeadsPart {
  Rows from, to;
  Rows weight;  // of its RMSNorm. Without one, the offset is 1.
  Rows input;   // of that norm, if it has one
  Rows gains;   // optional: [tokens, 1], counted as the rotation is
  float weight_offset, epsilon;
  unsigned first_block;
  unsigned examples, tokens, heads;
  int first_position;  // in the rotation. Negative if it is not turned.
};

struct HeadsArguments {
  static constexpr int most_parts = 6;

  HeadsPart parts[most_parts];
  int part_count;
  Rows cosines, sines;  // [tokens, front]
  int head_width;
  int front;  // of a head: the values that a rotation turns
  // The first threads each have a pack of the first `split` values, and the one that is so many values on.
  // The others have two packs of what follows the front.
  int split;
  int lanes;    // threads for a head: a power of two
  bool halves;  // those two packs turn together, or else neighbours do
};

}  // namespace halftune::cuda
