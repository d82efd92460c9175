#pragma once

#include "nn/cuda/device.cuh"
#include "nn/cuda/rows.h"

namespace halftune::cuda {

// Where a thread's pack lies in operands of one shape. Absent operands read as zeros, and take no stores.
struct Cursor {
  unsigned example, row;
  int column;
  int left;  // in the row. With none, nothing is touched.

  struct Fetched {
    PackBits bits;
    Type type;

    __device__ Pack operator*() const { return unpacked(bits, type); }
  };

  __device__ Index in(const Rows& rows) const {
    return example * rows.example_stride + row * rows.row_stride + column;
  }
  __device__ Fetched fetch(const Rows& rows) const {
    return {fetch_pack(rows.array, in(rows), rows ? left : 0), rows.array.type};
  }
  __device__ void store(const Rows& rows, const Pack& pack) const {
    if (rows && left > 0) store_pack(rows.array, in(rows), left, pack);
  }
  __device__ Cursor moved(int columns) const { return {example, row, column + columns, left - columns}; }
};

__device__ inline Pack repeated(float value) {
  Pack pack;
  HALFTUNE_EACH(each) pack[each] = value;
  return pack;
}

__device__ inline float sum_of(const Pack& pack) {
  float sum = 0;
  HALFTUNE_EACH(each) sum += pack[each];
  return sum;
}

__device__ inline float dot(const Pack& first, const Pack& second) {
  float sum = 0;
  HALFTUNE_EACH(each) sum += first[each] * second[each];
  return sum;
}

// This block's part of the ChannelSums. At each step, every thread takes one pack.
class PixelChunk {
 public:
  __device__ explicit PixelChunk(const ChannelSums& all) : all_(all) {
    const unsigned tiles =
        all.planar ? all.channels : (all.channels + ChannelSums::tile - 1) / ChannelSums::tile;
    index_ = blockIdx.x / tiles;
    channel_ = static_cast<int>(blockIdx.x % tiles) * (all.planar ? 1 : ChannelSums::tile);
    example_ = index_ / all.chunks;
    first_ = static_cast<int>(index_ % all.chunks) * all.chunk;
    end_ = least(first_ + all.chunk, all.pixels);
  }

  __device__ int steps() const { return (end_ - first_ + step_pixels() - 1) / step_pixels(); }

  __device__ Cursor at(int step) const {
    const auto thread = static_cast<int>(threadIdx.x);
    return at_pixel(first_ + step * step_pixels() + (all_.planar ? thread * pack_size : thread / across));
  }

  // Of the chunk's first pixel, in this thread's channels.
  __device__ Cursor start() const { return at_pixel(first_); }

  // Adds up the threads' sums. The whole block calls it.
  __device__ void finish(const Pack& first, const Pack& second) const {
    const Pointer<float> sums = all_.sums + (Index{index_} * 2 * all_.channels + channel_);
    if (all_.planar) {
      const float both[] = {over_block(sum_of(first)), over_block(sum_of(second))};
      if (threadIdx.x < 2) sums[Index{threadIdx.x} * all_.channels] = threadIdx.x == 0 ? both[0] : both[1];
      return;
    }
    // The padding spreads a warp's readers over the banks.
    __shared__ float parts[2 * pack_size][ChannelSums::threads + across];
    HALFTUNE_EACH(each) {
      parts[each][threadIdx.x] = first[each];
      parts[pack_size + each][threadIdx.x] = second[each];
    }
    __syncthreads();
    const auto part = static_cast<int>(threadIdx.x / across);
    const auto pack = static_cast<int>(threadIdx.x % across);
    const int channel = pack * pack_size + part % pack_size;
    if (part >= 2 * pack_size || channel_ + channel >= all_.channels) return;
    float sum = 0;
    for (int thread = pack; thread < ChannelSums::threads; thread += across) sum += parts[part][thread];
    sums[Index{part / pack_size} * all_.channels + channel] = sum;
  }

 private:
  static constexpr int across = ChannelSums::tile / pack_size;

  __device__ int step_pixels() const {
    return all_.planar ? ChannelSums::threads * pack_size : ChannelSums::threads / across;
  }

  __device__ Cursor at_pixel(int pixel) const {
    if (all_.planar) return {example_, static_cast<unsigned>(channel_), pixel, end_ - pixel};
    const int channel = channel_ + static_cast<int>(threadIdx.x % across) * pack_size;
    return {example_, static_cast<unsigned>(pixel), channel, pixel < end_ ? all_.channels - channel : 0};
  }

  ChannelSums all_;
  unsigned index_, example_;
  int channel_, first_, end_;
};

}  // namespace halftune::cuda
