#pragma once

#include <cstdint>
#include <span>

// From the forms in which quantised files hold weights, to fp32. These need no AVX2.
namespace halftune {

// Each byte picks one of 256 levels.
void look_up_levels(const std::uint8_t* bytes, const float* levels, std::span<float> values);

// ConvRot's rotation, which is its own inverse: multiplies each `group` values by a Kronecker power of the
// 4x4 matrix that has 1/2 everywhere but for -1/2 on its anti-diagonal. The group is a power of four.
void rotate_groups(std::span<float> values, std::int64_t group);

}  // namespace halftune
