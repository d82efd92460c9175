// Rounds many small matrices into place. A row of the grid takes one.
#include "nn/cuda/device.cuh"
#include "nn/cuda/half_copies.h"

namespace halftune::cuda {

HALFTUNE_KERNEL(half_copies, HalfCopiesArguments) {
  const PaddedCopy copy = given.copies[blockIdx.y];
  const Index packs = Index{copy.target_rows} * (copy.target_columns / pack_size);
  for (Index pack = thread_index(); pack < packs; pack += Index{gridDim.x} * blockDim.x) {
    const auto [row, target_column] = pack_at(pack, copy.target_columns);
    const int column = target_column - copy.first_column;
    Pack values{};
    if (row < copy.rows && column >= 0 && column < copy.columns)
      values = load_pack(copy.source, row * copy.columns + column, copy.columns - column);
    store_pack(copy.target, pack * pack_size, pack_size, values);
  }
}

}  // namespace halftune::cuda
