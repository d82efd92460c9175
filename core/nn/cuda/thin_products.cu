// The gradients of a layer's LoRAs. A library takes a launch or two for each, and cannot scale an fp32
// result. A block takes one tile of one product. Its warps share the rows, which go from memory straight to
// the tensor cores.
#include "nn/cuda/device.cuh"
#include "nn/cuda/thin_products.h"

namespace halftune::cuda {

// Of two rows' pairs of halves, the first or the second of each.
__device__ inline unsigned column_pair(unsigned upper, unsigned lower, int second) {
  return __byte_perm(upper, lower, second != 0 ? 0x7632 : 0x5410);
}

// A lane's part of eight rows. With group = lane / 4 and member = lane % 4, it has the rows 2 * member and
// the next: of the tile's columns the pack `group`, and of each sixteen ranks the pair `group`.
struct RowPair {
  Vector<unsigned> wide[2];
  unsigned thin[2][2];  // by sixteen ranks, and then by row
};

// sums[c][2 * r + p] is for the rank 2 * group + r, and for the column c of the pack 2 * member + p.
template <bool Bf16>
__device__ void add_rows(float (&sums)[pack_size][4], const RowPair& rows, const unsigned (&thin)[2]) {
  const unsigned even = column_pair(thin[0], thin[1], 0);
  const unsigned odd = column_pair(thin[0], thin[1], 1);
  HALFTUNE_EACH(each) {
    const unsigned column =
        column_pair(rows.wide[0].values[each / 2], rows.wide[1].values[each / 2], each % 2);
    add_tile_product<Bf16>(sums[each], even, odd, column);
  }
}

// Over the block's rows from `first` to `end`, of which each warp takes its own.
template <bool Bf16>
__device__ void sum_rows(float (&sums)[2][pack_size][4], const ThinProduct& product, int first_column,
                         int first_rank, Index first, Index end) {
  constexpr int warp_rows = ThinProductsArguments::warp_rows;
  const int warp = static_cast<int>(threadIdx.x) / warp_size;
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  const int pack = first_column / pack_size + lane / 4;
  const int pair = first_rank / 2 + lane / 4;
  const int block_rows = static_cast<int>(blockDim.x) / warp_size * warp_rows;
  for (Index start = first + Index{warp} * warp_rows; start < end; start += block_rows) {
    // All the loads come first, so that they wait together.
    RowPair loaded[warp_rows / 8] = {};
    HALFTUNE_UNROLL for (int index = 0; index < warp_rows / 4; ++index) {
      const Index row = start + (index / 2 * 8 + lane % 4 * 2 + index % 2);
      RowPair& own = loaded[index / 2];
      if (row < end && pack * pack_size < product.width)
        own.wide[index % 2] = product.wide.as<Vector<unsigned>>()[row * product.wide_stride + pack];
      HALFTUNE_UNROLL for (int half = 0; half < 2; ++half) {
        if (row < end && 2 * pair + 16 * half < product.rank)
          own.thin[half][index % 2] = product.thin[row * product.thin_stride + (pair + 8 * half)];
      }
    }
    HALFTUNE_UNROLL for (const RowPair& own : loaded) add_rows<Bf16>(sums[0], own, own.thin[0]);
    if (first_rank + 16 >= product.rank) continue;
    HALFTUNE_UNROLL for (const RowPair& own : loaded) add_rows<Bf16>(sums[1], own, own.thin[1]);
  }
}

// Adds up the warps' sums for sixteen ranks, in a fixed order.
__device__ inline void store_sums(const float (&sums)[pack_size][4], const ThinProduct& product,
                                  int first_column, int first_rank) {
  __shared__ float of_warps[ThinProductsArguments::most_warps][pack_size][4][warp_size];
  const int warps = static_cast<int>(blockDim.x) / warp_size;
  const int warp = static_cast<int>(threadIdx.x) / warp_size;
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  // An earlier call may still be reading.
  __syncthreads();
  HALFTUNE_EACH(each) {
    HALFTUNE_UNROLL for (int index = 0; index < 4; ++index) of_warps[warp][each][index][lane] =
        sums[each][index];
  }
  __syncthreads();
  for (int each = warp; each < pack_size; each += warps) {
    HALFTUNE_UNROLL for (int index = 0; index < 4; ++index) {
      float sum = 0;
      for (int other = 0; other < warps; ++other) sum += of_warps[other][each][index][lane];
      const int rank = first_rank + lane / 4 * 2 + index / 2;
      const int column = first_column + (lane % 4 * 2 + index % 2) * pack_size + each;
      if (rank < product.rank && column < product.width)
        product.result[Index{column} * product.column_step + Index{rank} * product.rank_step] =
            sum * product.scale;
    }
  }
}

#ifdef __CUDACC__
// With registers for two blocks on a multiprocessor, one computes while the other waits for memory.
extern "C" __global__ void __launch_bounds__(256, 2) thin_products(ThinProductsArguments);
#endif

HALFTUNE_KERNEL(thin_products, ThinProductsArguments) {
  const int block = static_cast<int>(blockIdx.x);
  int index = 0;
  while (index + 1 < given.count && given.products[index + 1].first_tile <= block) ++index;
  ThinProduct product = given.products[index];
  product.result = product.result + blockIdx.y * given.share_stride;
  // Tiles that read the same columns are neighbours, so that they meet in the cache.
  const int rank_tiles = (product.rank + ThinProduct::tile_rank - 1) / ThinProduct::tile_rank;
  const int first_column = (block - product.first_tile) / rank_tiles * ThinProduct::tile_width;
  const int first_rank = (block - product.first_tile) % rank_tiles * ThinProduct::tile_rank;
  const Index first = blockIdx.y * given.share_rows;
  const Index end = least(first + given.share_rows, given.rows);

  float sums[2][pack_size][4] = {};
  if (given.bf16) {
    sum_rows<true>(sums, product, first_column, first_rank, first, end);
  } else {
    sum_rows<false>(sums, product, first_column, first_rank, first, end);
  }
  store_sums(sums[0], product, first_column, first_rank);
  if (first_rank + 16 < product.rank) store_sums(sums[1], product, first_column, first_rank + 16);
}

}  // namespace halftune::cuda
