#pragma once

#include "nn/cuda/rows.h"

namespace halftune::cuda {

struct alignas(8) RowMoments {
  float mean;
  float factor;  // 1 / deviation
};

// What both passes are given. Any of the Rows here and below may be absent, but for the stream.
struct RowNormShared {
  unsigned examples, rows;
  int width;
  int lanes;  // threads for a row: a power of two within a warp, or else the whole block
  Rows gate, weight, scale;
  float weight_offset;
  bool centred;
  Pointer<RowMoments> moments;
  Pointer<RowMoments> update_moments;  // given if the update is scaled to a mean square of 1 first
};

struct RowNormArguments {
  RowNormShared norm;
  Rows stream, update, bias, shift;
  Rows sum;  // the stream itself if there is no update
  Rows unit, output;
  float epsilon, update_epsilon;
};

struct RowNormBackwardArguments {
  RowNormShared norm;
  Rows kept;  // the sum, or the unit
  bool is_unit;
  Rows update;  // only if it has moments
  Rows for_output, for_sum;
  Rows for_stream, for_update;
};

// The sums of the gradient, and of its product with the operand, which is normalised if there are moments.
struct RowNormSumsArguments {
  ChannelSums into;
  Rows gradient, operand;
  Pointer<RowMoments> moments;
};

}  // namespace halftune::cuda
