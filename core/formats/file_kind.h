#pragma once

#include "formats/safetensors.h"

namespace halftune {

enum class FileKind { checkpoint, lora, vae, controlnet, embedding, unknown, other };

struct FileIdentity {
  FileKind kind = FileKind::other;
  std::string description;  // completes "this file is ..."
};

FileIdentity identify(const TensorFile& file);

}  // namespace halftune
