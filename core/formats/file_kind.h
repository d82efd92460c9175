#pragma once

#include "formats/safetensors.h"

namespace halftune {

enum class FileKind { checkpoint, lora, vae, controlnet, embedding, unknown, other };

struct FileIdentity {
  FileKind kind = FileKind::other;
  std::string description;  // completes "this file is ..."
};

FileIdentity identify(const TensorFile& file);

// Names the variant, such as "an inpainting model", if a UNet of these sizes is one that cannot be trained.
// Otherwise empty.
std::string unsupported_unet(std::int64_t input_channels, std::int64_t context_width);

}  // namespace halftune
