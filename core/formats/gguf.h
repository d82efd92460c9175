#pragma once

#include <optional>
#include <set>
#include <variant>

#include "formats/safetensors.h"

namespace halftune {

using GgufValue = std::variant<std::string, float, std::uint32_t, bool, std::vector<std::string>,
                               std::vector<float>, std::vector<std::int32_t>, std::vector<bool>>;
using GgufMetadata = std::map<std::string, GgufValue>;

// Where all lies in a GGUF file of version 3, llama.cpp's format. Zeros fill the gaps.
struct GgufLayout {
  std::string header;
  std::map<std::string, std::uint64_t> offsets;  // of the tensors, from the file's start
  std::uint64_t size = 0;
};

// Of the tensors it reads only names, types and shapes.
GgufLayout gguf_layout(const GgufMetadata& metadata, const TensorTable& tensors);

// A whole file.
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

// ggml's number for a type.
std::uint32_t gguf_type_id(std::string_view dtype);

}  // namespace halftune
