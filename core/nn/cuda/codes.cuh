#pragma once

#include "nn/cuda/decoding.h"
#include "nn/cuda/device.cuh"

// Between packs of values and their codes. It takes no conversion instruction, since those are slow, and
// fp8's came only with Ada.
namespace halftune::cuda {

struct alignas(8) CodePack {
  unsigned words[2];
};

// Those of the values from that index on, where `left` remain. Beyond them it has codes of zero. NF4's packs
// are whole.
__device__ inline CodePack load_codes(const Codes& codes, Index index, int left) {
  if (codes.coding == Coding::nf4) return {{codes.bytes.as<unsigned>()[index / pack_size], 0}};
  const Pointer<unsigned char> place = codes.bytes + index;
  if (left >= pack_size && reinterpret_cast<unsigned long long>(place.address) % sizeof(CodePack) == 0)
    return place.as<CodePack>()[0];
  CodePack pack{};
  HALFTUNE_EACH(each) {
    if (each < left) pack.words[each / 4] |= unsigned{place[each]} << (each % 4 * 8);
  }
  return pack;
}

// In shared memory, where each level has a bank to itself. The whole block calls it, once.
__device__ inline const float* nf4_table(const Codes& codes) {
  __shared__ float table[16];
  if (codes.coding != Coding::nf4) return nullptr;
  if (threadIdx.x < 16) {
    // An index that is known only now would copy all the arguments to memory.
    unsigned bits = 0;
    HALFTUNE_UNROLL for (unsigned code = 0; code < 16; ++code) {
      bits |= __float_as_uint(codes.nf4_levels[code]) * static_cast<unsigned>(threadIdx.x == code);
    }
    table[threadIdx.x] = __uint_as_float(bits);
  }
  __syncthreads();
  return table;
}

// The values before their scale.
__device__ inline Pack levels_of(CodePack codes, Coding coding, const float* table) {
  const auto byte = [&](int each) { return codes.words[each / 4] >> (each % 4 * 8) & 0xffU; };
  Pack levels;
  if (coding == Coding::nf4) {
    HALFTUNE_EACH(each) levels[each] = table[codes.words[0] >> ((each ^ 1) * 4) & 0xfU];
  } else if (coding == Coding::int8) {
    // The last digits of 2^23 count in ones.
    HALFTUNE_EACH(each) levels[each] = __uint_as_float(0x4b000080U ^ byte(each)) - (0x1p23F + 128);
  } else {
    // e4m3 is the top of an fp32 whose exponent is 120 too low, where it is subnormal too.
    HALFTUNE_EACH(each) {
      levels[each] = __uint_as_float((byte(each) & 0x80U) << 24U | (byte(each) & 0x7fU) << 20U) * 0x1p120F;
    }
  }
  return levels;
}

// The reverse for eight bits, to the nearest even. The levels lie within the codes' range.
__device__ inline CodePack codes_of(const Pack& levels, Coding coding) {
  CodePack codes{};
  if (coding == Coding::int8) {
    HALFTUNE_EACH(each) {
      codes.words[each / 4] |= (__float_as_uint(levels[each] + 0x1.8p23F) & 0xffU) << (each % 4 * 8);
    }
  } else {
    HALFTUNE_EACH(each) {
      const unsigned bits = __float_as_uint(levels[each] * 0x1p-120F);
      const unsigned size = (bits + 0x7ffffU + (bits >> 20U & 1U)) >> 20U & 0x7fU;
      codes.words[each / 4] |= ((bits >> 24U & 0x80U) | size) << (each % 4 * 8);
    }
  }
  return codes;
}

}  // namespace halftune::cuda
