#pragma once

#include "formats/safetensors.h"

namespace halftune {

// A safetensors file, a GGUF file or one from torch.save, told apart by content. Throws InputError, saying
// what the file is instead where that can be told.
TensorFile read_tensor_file(const fs::path& path);

// The file's tensors, with the scales of ComfyUI's fp8 and int8 formats attached to their weights and those
// formats' markers gone. Throws InputError, with no path in it, for any other format, and the JSON library's
// errors.
TensorTable with_scales(TensorFile file);

// Whether its values have to be worked out from its bytes: it has a scale, or is of a quantised GGUF type.
bool is_encoded(const StoredTensor& tensor);

enum class FileKind { checkpoint, lora, vae, controlnet, embedding, unknown, other };

struct FileIdentity {
  FileKind kind = FileKind::other;
  std::string description;  // completes "this file is ..."
};

FileIdentity identify(const TensorFile& file);

}  // namespace halftune
