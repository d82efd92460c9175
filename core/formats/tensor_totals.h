#pragma once

#include "formats/safetensors.h"

namespace halftune {

std::int64_t parameter_count(const TensorTable& tensors);

// The form in which most of the parameters are stored, such as "bf16", "scaled fp8" or "GGUF Q4_K".
std::string storage_name(const TensorTable& tensors);

}  // namespace halftune
