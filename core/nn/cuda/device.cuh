#pragma once

#include "nn/cuda/arguments.h"

// What every kernel includes. The simulated GPU has its own of what is in this block.
#ifdef __CUDACC__
// Defines the kernel `name`, which is launched with one struct and sees it as `given`.
#define HALFTUNE_KERNEL(name, Arguments) extern "C" __global__ void name(const Arguments given)

namespace halftune::cuda {

template <typename Value>
__device__ Value& reach(void* address) {
  return *static_cast<Value*>(address);
}

__device__ inline float from_fp16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short to_fp16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Adds [16, 8] times [8, 8] on the tensor cores. The whole warp calls it, with pairs of halves along the
// summed axis. With group = lane / 4 and member = lane % 4, a lane gives the pair `member` of the left rows
// `group` and 8 + `group`, and of the right column `group`. It gets those rows of the columns 2 * `member`
// and the next. Turing has no bf16.
template <bool Bf16>
__device__ void add_tile_product(float (&sums)[4], unsigned upper, unsigned lower, unsigned right) {
#define HALFTUNE_MMA(type)                                                  \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type        \
               ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"   \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(upper), "r"(lower), "r"(right))
  if constexpr (Bf16) {
#if __CUDA_ARCH__ >= 800
    HALFTUNE_MMA("bf16");
#endif
  } else {
    HALFTUNE_MMA("f16");
  }
#undef HALFTUNE_MMA
}

// Four tiles of [8, 8] halves from shared memory, whose rows start on sixteen bytes. The whole warp calls it.
// A lane gets the pair `member` of each one's row `group`, or of that column if they are transposed.
template <bool Transposed>
__device__ void load_tiles(unsigned (&tiles)[4], const unsigned short* first, int row_step, int tile_step) {
  const unsigned lane = threadIdx.x % warp_size;
  const auto row =
      static_cast<unsigned>(__cvta_generic_to_shared(first + lane % 8 * row_step + lane / 8 * tile_step));
#define HALFTUNE_LOAD_TILES(form)                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(tiles[0]), "=r"(tiles[1]), "=r"(tiles[2]), "=r"(tiles[3])           \
               : "r"(row)                                                                 \
               : "memory")
  if constexpr (Transposed) {
    HALFTUNE_LOAD_TILES(".trans");
  } else {
    HALFTUNE_LOAD_TILES("");
  }
#undef HALFTUNE_LOAD_TILES
}

}  // namespace halftune::cuda

#define HALFTUNE_UNROLL _Pragma("unroll")
#endif

// A loop over a pack, which stays in registers only if it is unrolled.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HALFTUNE_EACH(index) HALFTUNE_UNROLL for (int index = 0; index < pack_size; ++index)

namespace halftune::cuda {

inline constexpr unsigned whole_warp = ~0U;

// Among all the threads along x.
__device__ inline Index thread_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

struct PackPlace {
  Index row;
  int column;
};

// Where packs are counted row by row, and a row's last may be short.
__device__ inline PackPlace pack_at(Index pack, int width) {
  const unsigned packs = (width + pack_size - 1) / pack_size;
  // A GPU divides 64 bits slowly, and no tensor has so many packs.
  const auto index = static_cast<unsigned>(pack);
  return {index / packs, static_cast<int>(index % packs * pack_size)};
}

__device__ inline float sigmoid(float value) { return __fdividef(1, 1 + __expf(-value)); }

template <typename Number>
__device__ Number least(Number first, Number second) {
  return first < second ? first : second;
}

__device__ inline bool is_finite(float value) {
  constexpr unsigned exponent = 0x7f800000U;
  return (__float_as_uint(value) & exponent) != exponent;
}

__device__ inline float from_bf16(unsigned short bits) { return __uint_as_float(unsigned{bits} << 16U); }

__device__ inline unsigned short to_bf16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return is_nan ? 0x7fffU : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
#endif
}

// As it would be after a store in that type.
__device__ inline float rounded(float value, Type type) {
  if (type == Type::fp32) return value;
  return type == Type::fp16 ? from_fp16(to_fp16(value)) : from_bf16(to_bf16(value));
}

__device__ inline float load(Array array, Index index) {
  if (array.type == Type::fp32) return array.bytes.as<float>()[index];
  const unsigned short bits = array.bytes.as<unsigned short>()[index];
  return array.type == Type::fp16 ? from_fp16(bits) : from_bf16(bits);
}

__device__ inline void store(Array array, Index index, float value) {
  if (array.type == Type::fp32) {
    array.bytes.as<float>()[index] = value;
  } else {
    array.bytes.as<unsigned short>()[index] = array.type == Type::fp16 ? to_fp16(value) : to_bf16(value);
  }
}

struct Pack {
  float values[pack_size];

  __device__ float& operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }
};

// One access of sixteen bytes.
template <typename Value>
struct alignas(16) Vector {
  Value values[16 / sizeof(Value)];
};

__device__ inline Pointer<char> place_of(Array array, Index index) {
  return array.bytes + index * (array.type == Type::fp32 ? 4 : 2);
}

__device__ inline bool is_aligned(Pointer<char> place) {
  return reinterpret_cast<unsigned long long>(place.address) % 16 == 0;
}

// A pack as it lies in memory. A thread waits for a load only at its first use, so fetching several of these
// before unpacking any lets their loads overlap.
struct PackBits {
  Vector<unsigned> words[2];
};

// The pack from that index on, where `left` values remain. Beyond them it has zeros.
__device__ inline PackBits fetch_pack(Array array, Index index, Index left) {
  const Pointer<char> place = place_of(array, index);
  PackBits bits{};
  if (left >= pack_size && is_aligned(place)) {
    bits.words[0] = place.as<Vector<unsigned>>()[0];
    if (array.type == Type::fp32) bits.words[1] = place.as<Vector<unsigned>>()[1];
  } else if (left > 0 && array.type == Type::fp32) {
    HALFTUNE_EACH(each) {
      if (each < left) bits.words[each / 4].values[each % 4] = place.as<unsigned>()[each];
    }
  } else if (left > 0) {
    HALFTUNE_EACH(each) {
      if (each < left)
        bits.words[0].values[each / 2] |= unsigned{place.as<unsigned short>()[each]} << (each % 2 * 16);
    }
  }
  return bits;
}

__device__ inline Pack unpacked(const PackBits& bits, Type type) {
  const auto half = [&](int each) { return bits.words[0].values[each / 2] >> (each % 2 * 16) & 0xffffU; };
  Pack pack;
  if (type == Type::fp32) {
    HALFTUNE_EACH(each) pack[each] = __uint_as_float(bits.words[each / 4].values[each % 4]);
  } else if (type == Type::fp16) {
    HALFTUNE_EACH(each) pack[each] = from_fp16(half(each));
  } else {
    HALFTUNE_EACH(each) pack[each] = from_bf16(half(each));
  }
  return pack;
}

__device__ inline Pack load_pack(Array array, Index index, Index left) {
  return unpacked(fetch_pack(array, index, left), array.type);
}

__device__ inline void store_pack(Array array, Index index, Index left, const Pack& pack) {
  const Pointer<char> place = place_of(array, index);
  if (left < pack_size || !is_aligned(place)) {
    HALFTUNE_EACH(each) {
      if (each < left) store(array, index + each, pack[each]);
    }
  } else if (array.type == Type::fp32) {
    place.as<Vector<float>>()[0] = {{pack[0], pack[1], pack[2], pack[3]}};
    place.as<Vector<float>>()[1] = {{pack[4], pack[5], pack[6], pack[7]}};
  } else {
    Vector<unsigned> pairs{};
    if (array.type == Type::fp16) {
      HALFTUNE_EACH(each) pairs.values[each / 2] |= unsigned{to_fp16(pack[each])} << (each % 2 * 16);
    } else {
      HALFTUNE_EACH(each) pairs.values[each / 2] |= unsigned{to_bf16(pack[each])} << (each % 2 * 16);
    }
    place.as<Vector<unsigned>>()[0] = pairs;
  }
}

struct Sum {
  __device__ float operator()(float first, float second) const { return first + second; }
};

struct Largest {
  __device__ float operator()(float first, float second) const { return fmaxf(first, second); }
};

// Over each `lanes` neighbouring threads, a power of two. The whole warp calls it, and each gets the result.
template <typename Combine = Sum>
__device__ float over_warp(float value, int lanes = warp_size, Combine combine = {}) {
  for (int step = lanes / 2; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(whole_warp, value, step));
  return value;
}

// Likewise over a block of whole warps, in a fixed order.
template <typename Combine = Sum>
__device__ float over_block(float value, Combine combine = {}) {
  __shared__ float of_warps[warp_size];
  value = over_warp(value, warp_size, combine);
  if (blockDim.x == warp_size) return value;
  // An earlier call may still be reading.
  __syncthreads();
  if (threadIdx.x % warp_size == 0) of_warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) value = combine(value, of_warps[warp]);
  return value;
}

}  // namespace halftune::cuda
