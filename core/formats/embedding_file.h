#pragma once

#include "formats/safetensors.h"

namespace halftune {

inline constexpr const char* embedding_token_key = "halftune.token";

struct StoredEmbedding {
  std::string token;                  // as the file states it, or else the file's name
  std::vector<StoredTensor> vectors;  // [count, width] for each text encoder
  std::vector<std::string> unused;    // the file's other tensors
};

// What a file calls the vectors of each text encoder.
std::vector<std::string> embedding_tensor_names(std::size_t encoders);

// For whichever model it may be. Throws InputError if it is no embedding.
StoredEmbedding read_embedding(const fs::path& path);

// As A1111, ComfyUI, kohya or diffusers write it. Throws InputError if it is no embedding for text
// encoders of those widths, in a model of that title.
StoredEmbedding read_embedding(const fs::path& path, const std::vector<std::int64_t>& needed,
                               const std::string& title);

}  // namespace halftune
