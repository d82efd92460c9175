#include "nn/cpu/decoding.h"

#include <array>
#include <cstring>
#include <map>

namespace halftune {
namespace {

float half_at(const std::uint8_t* bytes) {
  _Float16 half = 0;
  std::memcpy(&half, bytes, sizeof half);
  return half;
}

// A block's small integers, which are put together from planes of bits.
template <std::size_t Count>
struct BlockCodes {
  // In a plane, `Run` codes in a row lie in as many bytes, and the next run in the next bits of those.
  template <std::size_t Bits, std::size_t Run>
  BlockCodes& with(const std::uint8_t* __restrict plane, unsigned place = 0) {
    constexpr std::size_t runs_in_a_byte = 8 / Bits;
#pragma GCC unroll 32
    for (std::size_t run = 0; run < Count / Run; ++run) {
      const std::uint8_t* bytes = plane + run / runs_in_a_byte * Run;
      for (std::size_t index = 0; index < Run; ++index) {
        const unsigned bits = bytes[index] >> (run % runs_in_a_byte * Bits) & ((1U << Bits) - 1);
        codes[run * Run + index] |= static_cast<std::uint8_t>(bits << place);
      }
    }
    return *this;
  }

  // Of the codes that share a scale.
  template <std::size_t Group = Count>
  void write(float* __restrict values, int zero, float step, float start = 0, std::size_t group = 0) const {
    for (std::size_t index = 0; index < Group; ++index)
      values[group * Group + index] = step * static_cast<float>(codes[group * Group + index] - zero) + start;
  }

  std::array<std::uint8_t, Count> codes{};
};

void decode_q8_0(const std::uint8_t* __restrict block, float* __restrict values) {
  const float step = half_at(block);
  for (std::size_t index = 0; index < 32; ++index)
    values[index] = step * static_cast<float>(static_cast<std::int8_t>(block[2 + index]));
}

// A step, a minimum if the codes are not centred, the fifth bits if any, and the low four.
template <unsigned Bits, bool Centred>
void decode_short_block(const std::uint8_t* block, float* values) {
  const std::uint8_t* planes = block + (Centred ? 2 : 4);
  BlockCodes<32> codes;
  codes.with<4, 16>(planes + (Bits == 5 ? 4 : 0));
  if (Bits == 5) codes.with<1, 1>(planes, 4);
  codes.write(values, Centred ? 1 << (Bits - 1) : 0, half_at(block), Centred ? 0 : half_at(block + 2));
}

void decode_q2_k(const std::uint8_t* block, float* values) {
  const auto codes = BlockCodes<256>().with<2, 32>(block + 16);
  const float step = half_at(block + 80);
  const float least = -half_at(block + 82);
  for (std::size_t group = 0; group < 16; ++group) {
    codes.write<16>(values, 0, step * static_cast<float>(block[group] & 15),
                    least * static_cast<float>(block[group] >> 4), group);
  }
}

void decode_q3_k(const std::uint8_t* block, float* values) {
  const auto codes = BlockCodes<256>().with<2, 32>(block + 32).with<1, 32>(block, 2);
  std::array<float, 16> steps{};
  BlockCodes<16>()
      .with<4, 8>(block + 96)
      .with<2, 4>(block + 104, 4)
      .write(steps.data(), 32, half_at(block + 108));
  for (std::size_t group = 0; group < 16; ++group) codes.write<16>(values, 4, steps[group], 0, group);
}

// Twelve bytes hold a six-bit scale and minimum for each of eight groups.
template <unsigned Bits>
void decode_q4_or_q5_k(const std::uint8_t* block, float* values) {
  BlockCodes<256> codes;
  codes.with<4, 32>(block + (Bits == 5 ? 48 : 16));
  if (Bits == 5) codes.with<1, 32>(block + 16, 4);
  const float step = half_at(block);
  const float least = -half_at(block + 2);
  for (std::size_t group = 0; group < 8; ++group) {
    const std::uint8_t* own = block + 4 + group % 4;
    const int scale = group < 4 ? own[0] & 63 : (own[8] & 15) | own[0] >> 6 << 4;
    const int minimum = group < 4 ? own[4] & 63 : own[8] >> 4 | own[4] >> 6 << 4;
    codes.write<32>(values, 0, step * static_cast<float>(scale), least * static_cast<float>(minimum), group);
  }
}

void decode_q6_k(const std::uint8_t* block, float* values) {
  const auto codes = BlockCodes<256>().with<4, 64>(block).with<2, 32>(block + 128, 4);
  const float step = half_at(block + 208);
  for (std::size_t group = 0; group < 16; ++group)
    codes.write<16>(values, 32, step * static_cast<float>(static_cast<std::int8_t>(block[192 + group])), 0,
                    group);
}

// One factor of the Kronecker power, for `Width` neighbours at once.
template <std::size_t Width>
void mix_quarters(std::span<float> values, std::size_t stride) {
  for (std::size_t start = 0; start < values.size(); start += 4 * stride) {
    for (std::size_t first = start; first < start + stride; first += Width) {
      std::array<std::array<float, Width>, 4> quarters;  // NOLINT(*-member-init): filled at once
#pragma GCC unroll 4
      for (std::size_t part = 0; part < 4; ++part)
        std::memcpy(quarters[part].data(), &values[first + part * stride], sizeof quarters[part]);
#pragma GCC unroll 4
      for (std::size_t part = 0; part < 4; ++part) {
        for (std::size_t lane = 0; lane < Width; ++lane) {
          const float sum = quarters[0][lane] + quarters[1][lane] + quarters[2][lane] + quarters[3][lane];
          values[first + part * stride + lane] = sum / 2 - quarters[3 - part][lane];
        }
      }
    }
  }
}

}  // namespace

DecodeBlock gguf_decoder(std::string_view dtype) {
  static const std::map<std::string_view, DecodeBlock> decoders = {
      {"Q8_0", decode_q8_0},
      {"Q4_0", decode_short_block<4, true>},
      {"Q4_1", decode_short_block<4, false>},
      {"Q5_0", decode_short_block<5, true>},
      {"Q5_1", decode_short_block<5, false>},
      {"Q2_K", decode_q2_k},
      {"Q3_K", decode_q3_k},
      {"Q4_K", decode_q4_or_q5_k<4>},
      {"Q5_K", decode_q4_or_q5_k<5>},
      {"Q6_K", decode_q6_k},
  };
  return decoders.at(dtype);
}

void look_up_levels(const std::uint8_t* bytes, const float* levels, std::span<float> values) {
  for (float& value : values) value = levels[*bytes++];
}

void rotate_groups(std::span<float> values, std::int64_t group) {
  mix_quarters<1>(values, 1);
  for (std::size_t stride = 4; stride < static_cast<std::size_t>(group); stride *= 4)
    mix_quarters<4>(values, stride);
}

}  // namespace halftune
