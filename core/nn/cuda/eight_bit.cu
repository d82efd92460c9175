// What comes before and after a library's product of eight-bit codes.
#include "nn/cuda/codes.cuh"
#include "nn/cuda/eight_bit.h"

namespace halftune::cuda {

// Multiplies the packs of eight neighbouring threads by an orthogonal Hadamard matrix. In each of three
// rounds, one of four values becomes their sum less twice itself.
__device__ inline void rotate_packs(Pack& pack) {
  const float sums[] = {pack[0] + pack[1] + pack[2] + pack[3], pack[4] + pack[5] + pack[6] + pack[7]};
  HALFTUNE_EACH(each) pack[each] = sums[each / 4] - 2 * pack[each];
  HALFTUNE_UNROLL for (int each = 0; each < 4; ++each) {
    const float sum = over_warp(pack[each] + pack[each + 4], 2);
    pack[each] = sum - 2 * pack[each];
    pack[each + 4] = sum - 2 * pack[each + 4];
  }
  HALFTUNE_EACH(each) {
    const float pair = pack[each] + __shfl_xor_sync(whole_warp, pack[each], 2);
    pack[each] = (pair + __shfl_xor_sync(whole_warp, pair, 4) - 2 * pack[each]) * 0.125F;
  }
}

// A block takes a row, twice: for its peak, and then from the cache for its codes.
HALFTUNE_KERNEL(quantise_rows, RowQuantisingArguments) {
  const Index row = blockIdx.x;
  const Coding coding = given.weight.coding;
  const auto own = static_cast<int>(threadIdx.x) * pack_size;
  const auto step = static_cast<int>(blockDim.x) * pack_size;
  const auto pack_from = [&](int column) {
    const Index index = row * given.stride + column;
    const int left = given.width - column;
    Pack pack = given.values ? load_pack(given.values, index, left)
                             : levels_of(load_codes(given.weight, index, left), Coding::int8, nullptr);
    if (given.factors) {
      const Pack factors = load_pack(given.factors, column, left);
      HALFTUNE_EACH(each) pack[each] *= factors[each];
    }
    if (given.rotates) rotate_packs(pack);
    return pack;
  };
  // A value that is not finite spoils its row's scale, so that an overflow is still seen.
  const float infinity = __uint_as_float(0x7f800000U);
  float peak = 0;
  for (int first = 0; first < given.code_width; first += step) {
    const Pack pack = pack_from(first + own);
    HALFTUNE_EACH(each) peak = fmaxf(peak, is_finite(pack[each]) ? fabsf(pack[each]) : infinity);
  }
  peak = over_block(peak, Largest());
  const float limit = coding == Coding::int8 ? int8_limit : fp8_limit;
  if (threadIdx.x == 0) given.scales[row] = peak / limit * (given.values ? 1 : given.weight.scales[row]);
  const float factor = 1 / fmaxf(peak, least_peak) * limit;
  const Pointer<CodePack> codes = (given.codes + row * given.code_width).as<CodePack>();
  for (int first = 0; first < given.code_width; first += step) {
    Pack pack = pack_from(first + own);
    HALFTUNE_EACH(each) pack[each] = __fmul_rn(pack[each], factor);
    if (first + own < given.code_width) codes[(first + own) / pack_size] = codes_of(pack, coding);
  }
}

// A block of 256 threads takes a tile. Each reads sixteen codes of a row, and writes sixteen of a column.
HALFTUNE_KERNEL(transpose_codes, TransposingArguments) {
  __shared__ unsigned tile[transposed_tile][transposed_tile / 4 + 1];
  const auto line = static_cast<int>(threadIdx.x / 4);
  const auto along = static_cast<int>(threadIdx.x % 4 * 16);
  const Index top = Index{blockIdx.y} * transposed_tile;
  const Index side = Index{blockIdx.x} * transposed_tile;
  if (top + line < given.rows && side + along < given.columns) {
    const auto read = (given.codes + ((top + line) * given.columns + side + along)).as<Vector<unsigned>>()[0];
    HALFTUNE_UNROLL for (int word = 0; word < 4; ++word) tile[line][along / 4 + word] = read.values[word];
  }
  __syncthreads();
  if (side + line >= given.columns || top + along >= given.rows) return;
  Vector<unsigned> column{};
  HALFTUNE_UNROLL for (int each = 0; each < 16; ++each) {
    column.values[each / 4] |= (tile[along + each][line / 4] >> (line % 4 * 8) & 0xffU) << (each % 4 * 8);
  }
  (given.transposed + ((side + line) * given.rows + top + along)).as<Vector<unsigned>>()[0] = column;
  if (top + along == 0) given.ones[side + line] = 1;
}

// A thread takes one pack.
HALFTUNE_KERNEL(rescale_sums, RescalingArguments) {
  if (thread_index() >= given.packs) return;
  const auto [row, column] = pack_at(thread_index(), given.width);
  Pack sums = load_pack(given.sums, thread_index() * pack_size, pack_size);
  if (given.integers) {
    HALFTUNE_EACH(each) sums[each] = static_cast<float>(static_cast<int>(__float_as_uint(sums[each])));
  }
  const float row_scale = given.row_scales[row];
  const Pack scales = load_pack(given.column_scales, column, pack_size);
  const Pack bias = given.bias ? load_pack(given.bias, column, pack_size) : Pack{};
  HALFTUNE_EACH(each) sums[each] = sums[each] * row_scale * scales[each] + bias[each];
  store_pack(given.result, thread_index() * pack_size, pack_size, sums);
}

}  // namespace halftune::cuda
