#pragma once

#include "tasks/text/gguf_description.h"

namespace halftune {

// The types of a GGUF file's tensors.
struct GgufMix {
  std::string name;             // as llama.cpp spells it, such as Q4_K_M
  std::uint32_t file_type = 0;  // its number there
  TensorTable tensors;          // with no bytes
};

// Every matrix in that type.
GgufMix gguf_mix(const std::vector<GgufTensor>& tensors, Precision dtype);

// The types that llama.cpp's own quantiser chooses.
GgufMix gguf_mix(const std::vector<GgufTensor>& tensors, GgufQuantisation quantisation);

}  // namespace halftune
