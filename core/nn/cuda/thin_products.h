#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

// scale * transpose(wide) * thin, for matrices of one half type and the same many rows.
struct ThinProduct {
  static constexpr int tile_width = 64;
  static constexpr int tile_rank = 32;

  Pointer<char> wide;            // in packs
  Pointer<unsigned> thin;        // in pairs. An odd rank's last pair is read whole.
  int wide_stride, thin_stride;  // between rows, in those units
  int width, rank;
  Pointer<float> result;
  int column_step, rank_step;  // of the result
  float scale;
  int first_tile;  // among those of all the products
};

struct ThinProductsArguments {
  static constexpr int capacity = 8;
  static constexpr int most_warps = 8;
  static constexpr int warp_rows = 32;  // that a warp loads at once

  ThinProduct products[capacity];
  int count;
  Index rows;
  // A row of the grid sums over one share of the rows, and has results of its own, so far after the last's.
  Index share_rows, share_stride;
  bool bf16;
};

}  // namespace halftune::cuda
