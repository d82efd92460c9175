#pragma once

#include <span>
#include <string_view>

#include "base/files.h"

// ggml's own code for the blocks of GGUF's quantised types, such as Q4_K. Its library is loaded on first use,
// and each of these throws RunError if it is missing. Threads may share them.
namespace halftune {

void require_ggml();

// The values fill whole blocks, and are within the range of fp16.
void ggml_quantise(std::string_view dtype, std::span<const float> values, std::byte* blocks);
void ggml_dequantise(std::string_view dtype, const std::byte* blocks, std::span<float> values);

}  // namespace halftune
