#pragma once

#include <variant>

#include "formats/safetensors.h"

namespace halftune {

using GgufMetadata = std::map<std::string, std::variant<std::string, float>>;

// The bytes of a GGUF file of version 3, llama.cpp's format. The tensors are F32, F16 or BF16.
std::string gguf_bytes(const GgufMetadata& metadata, const TensorTable& tensors);

}  // namespace halftune
