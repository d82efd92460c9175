#pragma once

#include "formats/safetensors.h"

namespace halftune {

// A safetensors file or one from torch.save, told apart by content. Throws InputError, saying what the file
// is instead where that can be told.
TensorFile read_tensor_file(const fs::path& path);

}  // namespace halftune
