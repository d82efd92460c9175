#pragma once

#include <optional>
#include <set>
#include <variant>

#include "formats/safetensors.h"

namespace halftune {

using GgufMetadata = std::map<std::string, std::variant<std::string, float>>;

// The bytes of a GGUF file of version 3, llama.cpp's format. The tensors are F32, F16 or BF16.
std::string gguf_bytes(const GgufMetadata& metadata, const TensorTable& tensors);

// Shapes are in torch's order, and a quantised tensor's dtype is ggml's name for it, such as Q4_K. The
// metadata leaves arrays out. Throws InputError, also for a type that cannot be decoded.
TensorFile read_gguf(const fs::path& path);

// The types of its tensors.
std::set<std::string> gguf_dtypes(const fs::path& path);

// A quantised tensor is a series of blocks, each with its own scales.
struct GgufBlock {
  std::int64_t values = 0;
  std::int64_t bytes = 0;
};

// Unset for a type whose values stand alone.
std::optional<GgufBlock> gguf_block(std::string_view dtype);

}  // namespace halftune
