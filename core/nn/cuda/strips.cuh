#pragma once

#include "nn/cuda/device.cuh"

// Matrices of sixteen rows in a warp's registers, and their products on the tensor cores. They lie there as
// add_tile_product has them, in which a result can be the next product's left side without leaving its lane.
namespace halftune::cuda {

using Half = unsigned short;  // the bits of an fp16

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x) % warp_size; }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x) / warp_size; }

__device__ inline unsigned half_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_fp16(low) | unsigned{to_fp16(high)} << 16U;
#endif
}

__device__ inline float half_of(unsigned pair, int which) { return from_fp16(pair >> 16 * which & 0xffffU); }

// A strip's tile of eight columns is four values in each lane, or two pairs: one for each of the lane's rows.
template <int Columns>
struct HalfStrip {
  unsigned tiles[Columns / 8][2];
};

template <int Columns>
struct Strip {
  float tiles[Columns / 8][4];

  __device__ static int column_of(int tile, int index) { return 8 * tile + lane_index() % 4 * 2 + index % 2; }

  // Calls visit(tile, index, column) for each of this lane's values.
  template <typename Visit>
  __device__ static void each(Visit visit) {
    HALFTUNE_UNROLL for (int tile = 0; tile < Columns / 8; ++tile) {
      HALFTUNE_UNROLL for (int index = 0; index < 4; ++index) visit(tile, index, column_of(tile, index));
    }
  }

  template <typename Factor>
  __device__ void scale_columns(Factor factor) {
    each([&](int tile, int index, int column) { tiles[tile][index] *= factor(column); });
  }

  __device__ HalfStrip<Columns> halves() const {
    HalfStrip<Columns> result;
    HALFTUNE_UNROLL for (int tile = 0; tile < Columns / 8; ++tile) {
      result.tiles[tile][0] = half_pair(tiles[tile][0], tiles[tile][1]);
      result.tiles[tile][1] = half_pair(tiles[tile][2], tiles[tile][3]);
    }
    return result;
  }
};

// Sixteen columns of a matrix in memory, as the rows of a strip. A lane's two rows are neighbours there,
// 2 * (lane / 4) and the next, so that they are one word. No product minds that order.
template <int Columns>
struct Across {
  unsigned words[Columns / 8][2];

  // Counted in pairs. The step between the matrix's rows is in values.
  __device__ static int place(int tile, int second, int step) {
    return Strip<Columns>::column_of(tile, second) * (step / 2) + lane_index() / 4;
  }

  __device__ void fetch(Pointer<Half> corner, int step) {
    HALFTUNE_UNROLL for (int at = 0; at < Columns / 4; ++at) words[at / 2][at % 2] =
        corner.as<unsigned>()[place(at / 2, at % 2, step)];
  }

  __device__ Strip<Columns> operator*() const {
    Strip<Columns> strip;
    strip.each([&](int tile, int index, int) {
      strip.tiles[tile][index] = half_of(words[tile][index % 2], index / 2);
    });
    return strip;
  }
};

struct alignas(8) FloatPair {
  float low, high;
};

template <int Columns>
__device__ void store_across(const Strip<Columns>& strip, Pointer<Half> corner, int step) {
  HALFTUNE_UNROLL for (int at = 0; at < Columns / 4; ++at) {
    corner.as<unsigned>()[Across<Columns>::place(at / 2, at % 2, step)] =
        half_pair(strip.tiles[at / 2][at % 2], strip.tiles[at / 2][at % 2 + 2]);
  }
}

template <int Columns>
__device__ void store_across(const Strip<Columns>& strip, Pointer<float> corner, int step) {
  HALFTUNE_UNROLL for (int at = 0; at < Columns / 4; ++at) {
    corner.as<FloatPair>()[Across<Columns>::place(at / 2, at % 2, step)] = {strip.tiles[at / 2][at % 2],
                                                                            strip.tiles[at / 2][at % 2 + 2]};
  }
}

template <int Columns>
__device__ void load_across(Strip<Columns>& strip, Pointer<float> corner, int step) {
  HALFTUNE_UNROLL for (int at = 0; at < Columns / 4; ++at) {
    const FloatPair pair = corner.as<FloatPair>()[Across<Columns>::place(at / 2, at % 2, step)];
    strip.tiles[at / 2][at % 2] = pair.low;
    strip.tiles[at / 2][at % 2 + 2] = pair.high;
  }
}

// For shared memory. The padding spreads a tile's rows over the banks.
template <int Height, int Columns>
struct alignas(16) SharedHalves {
  static constexpr int step = Columns + 8;
  Half values[Height][step];

  // The sixteen rows from that one on.
  __device__ HalfStrip<Columns> strip(int first) const {
    HalfStrip<Columns> result;
    HALFTUNE_UNROLL for (int at = 0; at < Columns / 16; ++at) {
      unsigned four[4];
      load_tiles<false>(four, &values[first + at % 2 * 8][at / 2 * 32], step, 8);
      HALFTUNE_UNROLL for (int tile = 0; tile < 4; ++tile) result.tiles[at / 2 * 4 + tile][at % 2] =
          four[tile];
    }
    return result;
  }
};

// A contiguous matrix on its way to shared memory. The block can do other work while it waits for it.
template <int Height, int Columns, int Threads>
struct Staged {
  static constexpr int count = Height * Columns / pack_size / Threads;
  Vector<unsigned> packs[count];

  __device__ void fetch(Pointer<Half> matrix) {
    HALFTUNE_UNROLL for (int at = 0; at < count; ++at) packs[at] =
        matrix.as<Vector<unsigned>>()[at * Threads + threadIdx.x];
  }

  __device__ void put(SharedHalves<Height, Columns>& shared) const {
    HALFTUNE_UNROLL for (int at = 0; at < count; ++at) {
      const unsigned first = (at * Threads + threadIdx.x) * pack_size;
      *reinterpret_cast<Vector<unsigned>*>(&shared.values[first / Columns][first % Columns]) = packs[at];
    }
  }
};

// Adds left times the right matrix, or times its transpose.
template <bool Transposed, int Columns, int Depth, typename Right>
__device__ void add_strip_product(Strip<Columns>& sums, const HalfStrip<Depth>& left, const Right& right) {
  HALFTUNE_UNROLL for (int level = 0; level < Depth; level += 8) {
    HALFTUNE_UNROLL for (int column = 0; column < Columns; column += 32) {
      unsigned four[4];
      if constexpr (Transposed) {
        load_tiles<false>(four, &right.values[column][level], Right::step, 8 * Right::step);
      } else {
        load_tiles<true>(four, &right.values[level][column], Right::step, 8);
      }
      HALFTUNE_UNROLL for (int tile = 0; tile < 4; ++tile) {
        add_tile_product<false>(sums.tiles[column / 8 + tile], left.tiles[level / 8][0],
                                left.tiles[level / 8][1], four[tile]);
      }
    }
  }
}

template <int Columns, int Depth>
__device__ void add_product(Strip<Columns>& sums, const HalfStrip<Depth>& left,
                            const SharedHalves<Depth, Columns>& right) {
  add_strip_product<false>(sums, left, right);
}

template <int Columns, int Depth>
__device__ void add_transposed_product(Strip<Columns>& sums, const HalfStrip<Depth>& left,
                                       const SharedHalves<Columns, Depth>& right) {
  add_strip_product<true>(sums, left, right);
}

}  // namespace halftune::cuda
