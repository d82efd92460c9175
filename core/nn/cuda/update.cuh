#pragma once

#include "nn/cuda/device.cuh"
#include "nn/cuda/update.h"

// What the update's kernels share. All are launched with update_threads.
namespace halftune::cuda {

// The index of the table's row that this block works for.
template <typename Row>
__device__ int row_of_block(Pointer<Row> table, int count) {
  int first = 0;
  while (count > 1) {
    const int half = count / 2;
    if (table[first + half].first_block <= blockIdx.x) first += half;
    count -= half;
  }
  return first;
}

// A thread's pack of a tensor. It may lie partly or wholly beyond the end.
struct Spot {
  Index index, left;

  __device__ Pack read(Pointer<float> from) const {
    return load_pack({from.as<char>(), Type::fp32}, index, left);
  }
  __device__ void write(Pointer<float> to, const Pack& pack) const {
    store_pack({to.as<char>(), Type::fp32}, index, left, pack);
  }
};

// This block's part of a tensor.
struct Chunk {
  __device__ explicit Chunk(const UpdateArguments& given)
      : row(row_of_block(given.tensors, given.tensor_count)),
        tensor(given.tensors[row]),
        gradients(given.gradients[row]),
        figures(given.figures[0]) {}

  __device__ bool is_updated() const { return gradients && figures.skipped == 0; }

  // A warp's threads all make the same number of calls.
  template <typename Work>
  __device__ void each_spot(const Work& work) const {
    const Index first = (blockIdx.x - tensor.first_block) * chunk_size;
    const Index end = least(first + chunk_size, tensor.count);
    const Index within_warp = Index{threadIdx.x % warp_size} * pack_size;
    for (Index index = first + Index{threadIdx.x} * pack_size; index - within_warp < end;
         index += Index{update_threads} * pack_size) {
      work(Spot{index, tensor.count - index});
    }
  }

  // Unscaled and clipped.
  __device__ Pack gradient(Spot spot) const {
    Pack pack = spot.read(gradients);
    HALFTUNE_EACH(each) pack[each] *= figures.gradient_factor;
    return pack;
  }

  int row;
  UpdatedTensor tensor;
  Pointer<float> gradients;
  UpdateFigures figures;
};

// Leaves the block's sum as its chunk's first or second.
__device__ inline void leave_chunk_sum(const UpdateArguments& given, int which, float own) {
  const float sum = over_block(own);
  if (threadIdx.x == 0) given.chunk_sums[which * given.chunks + blockIdx.x] = sum;
}

// Each thread names a place of its own. Place `index` below `count`, a power of two, is returned the sum of
// the places that lie a multiple of `count` above it, in the thread of that index.
template <typename Number>
__device__ Number folded(Number value, unsigned place, unsigned count) {
  __shared__ Number places[update_threads];
  places[place] = value;
  __syncthreads();
  for (unsigned step = update_threads / 2; step >= count; step /= 2) {
    if (threadIdx.x < step) places[threadIdx.x] += places[threadIdx.x + step];
    __syncthreads();
  }
  value = places[threadIdx.x];
  // For a later call.
  __syncthreads();
  return value;
}

// The whole block calls it, and its first thread gets the result.
__device__ inline double total_of(Pointer<float> sums, Index count) {
  double total = 0;
  for (Index index = threadIdx.x; index < count; index += update_threads) total += sums[index];
  return folded(total, threadIdx.x, 1);
}

// As LibTorch has it, exact at both ends.
__device__ inline float between(float from, float to, float weight) {
  return weight < 0.5F ? from + weight * (to - from) : to - (to - from) * (1 - weight);
}

}  // namespace halftune::cuda
