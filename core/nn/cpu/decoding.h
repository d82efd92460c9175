#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// From the forms in which quantised files hold weights, to fp32. These need no AVX2.
namespace halftune {

// Writes the values of one block of a quantised GGUF type, as ggml defines it.
using DecodeBlock = void (*)(const std::uint8_t* block, float* values);
DecodeBlock gguf_decoder(std::string_view dtype);

// Each byte picks one of 256 levels.
void look_up_levels(const std::uint8_t* bytes, const float* levels, std::span<float> values);

// ConvRot's rotation, which is its own inverse: multiplies each `group` values by a Kronecker power of the
// 4x4 matrix that has 1/2 everywhere but for -1/2 on its anti-diagonal. The group is a power of four.
void rotate_groups(std::span<float> values, std::int64_t group);

}  // namespace halftune
