#pragma once

// Enough of CUDA C++ for the host's compiler to take the kernels' own source.
#include <immintrin.h>

#include <bit>
#include <cmath>

#include "tests/simulated/threads/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
#define HALFTUNE_DEVICE_CODE
#define HALFTUNE_UNROLL
#define __device__
#define __forceinline__ inline
// Blocks run one after another.
#define __shared__ static
#define HALFTUNE_KERNEL(name, Arguments)                                                                   \
  void name(const Arguments given);                                                                        \
  const bool name##_is_known = ::simulated::add_kernel(                                                    \
      #name, {sizeof(Arguments), [](const void* bytes) { name(*static_cast<const Arguments*>(bytes)); }}); \
  void name(const Arguments given)

namespace halftune::cuda {

using simulated::blockDim;
using simulated::blockIdx;
using simulated::gridDim;
using simulated::threadIdx;

template <typename Value>
Value& reach(void* address) {
  return *static_cast<Value*>(simulated::checked(address, sizeof(Value), alignof(Value)));
}

inline float from_fp16(unsigned short bits) { return _cvtsh_ss(bits); }
inline unsigned short to_fp16(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
inline float __expf(float value) { return std::exp(value); }
inline float __logf(float value) { return std::log(value); }
inline float __fmul_rn(float first, float second) { return first * second; }
inline float __fdividef(float first, float second) { return first / second; }

inline void __syncthreads() { simulated::meet_block(); }
inline void __syncwarp() { simulated::shuffle(~0U, 0, 0); }

template <typename Value>
Value __shfl_sync(unsigned mask, Value value, int lane) {
  return std::bit_cast<Value>(simulated::shuffle(mask, std::bit_cast<unsigned>(value), lane));
}

template <typename Value>
Value __shfl_xor_sync(unsigned mask, Value value, int bits) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ bits);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32U | low;
  unsigned result = 0;
  for (unsigned place = 0; place < 4; ++place)
    result |= static_cast<unsigned>(bytes >> (selector >> 4 * place & 7U) * 8 & 0xffU) << 8 * place;
  return result;
}

// PTX's ldmatrix.m8n8.x4.
template <bool Transposed>
void load_tiles(unsigned (&tiles)[4], const unsigned short* first, int row_step, int tile_step) {
  if (reinterpret_cast<std::uintptr_t>(first) % 16 != 0 || row_step % 8 != 0 || tile_step % 8 != 0)
    std::abort();
  const std::ptrdiff_t group = threadIdx.x % 32 / 4;
  const std::ptrdiff_t pair = std::ptrdiff_t{threadIdx.x % 4} * 2;
  const unsigned short* low = first + (Transposed ? pair * row_step + group : group * row_step + pair);
  for (unsigned& tile : tiles) {
    tile = low[0] | unsigned{low[Transposed ? row_step : 1]} << 16U;
    low += tile_step;
  }
}

// PTX's mma.m16n8k8.
template <bool Bf16>
void add_tile_product(float (&sums)[4], unsigned upper, unsigned lower, unsigned right) {
  const simulated::WarpWords& words = simulated::exchange({upper, lower, right});
  const auto along_sum = [&](std::size_t operand, std::size_t group) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&words[operand][4 * group]));
    const auto widened = [](__m128i four) {
      return Bf16 ? _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), four)) : _mm_cvtph_ps(four);
    };
    return std::array{std::bit_cast<std::array<float, 4>>(widened(halves)),
                      std::bit_cast<std::array<float, 4>>(widened(_mm_srli_si128(halves, 8)))};
  };
  const unsigned lane = threadIdx.x % 32;
  for (unsigned index = 0; index < 4; ++index) {
    const auto row = along_sum(index / 2, lane / 4);
    const auto column = along_sum(2, lane % 4 * 2 + index % 2);
    for (unsigned place = 0; place < 8; ++place)
      sums[index] += row[place / 4][place % 4] * column[place / 4][place % 4];
  }
}

}  // namespace halftune::cuda
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
