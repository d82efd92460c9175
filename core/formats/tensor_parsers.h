#pragma once

#include <cstdint>
#include <string>

#include "formats/safetensors.h"

// The formats behind read_tensor_file. The tensors point into `bytes`, and `path` is only for messages.
namespace halftune {

inline constexpr std::uint64_t largest_header = 100'000'000;
inline constexpr std::size_t longest_tensor_name = 1024;
inline constexpr std::size_t most_dimensions = 64;

// 0 for an unknown type.
std::uint64_t bits_per_element(const std::string& dtype);

bool starts_like_safetensors(Bytes bytes);
TensorFile parse_safetensors(Bytes bytes, const fs::path& path);

bool starts_like_gguf(Bytes bytes);
TensorFile parse_gguf(Bytes bytes, const fs::path& path);

bool starts_like_torch_file(Bytes bytes);

// The tensors of the state dict. Texts and whole numbers at the top level become metadata.
TensorFile parse_torch_file(Bytes bytes, const fs::path& path);

// Maps the file, parses it, and lets the tensors keep it open.
TensorFile parse_mapped(const fs::path& path, TensorFile (*parse)(Bytes, const fs::path&));

}  // namespace halftune
