// Reads a quantised weight: to write out its values, or to multiply a few tokens by them.
#include "nn/cuda/codes.cuh"

namespace halftune::cuda {

HALFTUNE_KERNEL(decode_weight, DecodingArguments) {
  const float* table = nf4_table(given.codes);
  const Index first = Index{blockIdx.x} * blockDim.x * code_packs_at_once + threadIdx.x;
  PackPlace places[code_packs_at_once];
  CodePack codes[code_packs_at_once];
  float scales[code_packs_at_once];
  // Beyond the end, the last pack is read again.
  HALFTUNE_UNROLL for (int turn = 0; turn < code_packs_at_once; ++turn) {
    places[turn] = pack_at(least(first + Index{turn} * blockDim.x, given.packs - 1), given.group);
    const auto [group, column] = places[turn];
    codes[turn] = load_codes(given.codes, group * given.group + column, given.group - column);
    scales[turn] = given.codes.scales[group];
  }
  HALFTUNE_UNROLL for (int turn = 0; turn < code_packs_at_once; ++turn) {
    if (first + Index{turn} * blockDim.x >= given.packs) return;
    const auto [group, column] = places[turn];
    Pack values = levels_of(codes[turn], given.codes.coding, table);
    HALFTUNE_EACH(each) values[each] *= scales[turn];
    store_pack(given.values, group * given.group + column, given.group - column, values);
  }
}

// A warp takes one output of one token. Neighbouring warps share a row, which so leaves memory once.
HALFTUNE_KERNEL(multiply_few_tokens, FewTokensArguments) {
  constexpr int stride = warp_size * pack_size;
  constexpr int nf4_group = 64;
  const float* table = nf4_table(given.weight);
  const auto warp = static_cast<int>(thread_index() / warp_size);
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
  const Index row = warp / given.tokens;
  const Index token = warp % given.tokens;
  if (row >= given.outputs) return;
  float sum = 0;
  for (int first = lane * pack_size; first < given.inputs; first += code_packs_at_once * stride) {
    CodePack codes[code_packs_at_once];
    float scales[code_packs_at_once];
    HALFTUNE_UNROLL for (int turn = 0; turn < code_packs_at_once; ++turn) {
      const Index index = row * given.inputs + least(first + turn * stride, given.inputs - pack_size);
      codes[turn] = load_codes(given.weight, index, pack_size);
      scales[turn] = given.weight.scales[given.weight.coding == Coding::nf4 ? index / nf4_group : row];
    }
    HALFTUNE_UNROLL for (int turn = 0; turn < code_packs_at_once; ++turn) {
      const int column = first + turn * stride;
      if (column >= given.inputs) break;
      const Pack levels = levels_of(codes[turn], given.weight.coding, table);
      const Pack input = load_pack(given.input, token * given.inputs + column, pack_size);
      float part = 0;
      HALFTUNE_EACH(each) part += levels[each] * input[each];
      sum += part * scales[turn];
    }
  }
  sum = over_warp(sum);
  if (lane == 0)
    store(given.output, token * given.outputs + row, sum + (given.bias ? load(given.bias, row) : 0));
}

}  // namespace halftune::cuda
