#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

// [examples, rows, width], with each row contiguous. A stride of 0 repeats it along that axis.
struct Rows {
  Array array;
  Index example_stride, row_stride;

#ifdef HALFTUNE_DEVICE_CODE
  __device__ explicit operator bool() const { return static_cast<bool>(array); }
#endif
};

// Two sums for each channel over each chunk of an example's pixels, by a block for each chunk of a few
// channels.
struct ChannelSums {
  static constexpr int threads = 256;
  static constexpr int tile = 64;  // channels of a block, unless it is planar and has one

  Pointer<float> sums;  // [examples, chunks, 2, channels]
  int pixels, channels;
  int chunk, chunks;
  bool planar;  // the rows are channels, and not pixels
};

}  // namespace halftune::cuda
