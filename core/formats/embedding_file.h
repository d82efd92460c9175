#pragma once

#include "formats/diffusion_model.h"

namespace halftune {

struct StoredEmbedding {
  std::string token;                  // as the file states it, or else the file's name
  std::vector<StoredTensor> vectors;  // [count, width] for each text encoder
};

// As A1111, ComfyUI, kohya or diffusers write it. Throws InputError if it is no embedding for this model.
StoredEmbedding read_embedding(const fs::path& path, const DiffusionModel& model);

}  // namespace halftune
