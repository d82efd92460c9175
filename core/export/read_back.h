#pragma once

#include <functional>

#include "formats/safetensors.h"

namespace halftune {

// Throws RunError, and deletes the file, unless `matches` can read it and finds it as it was written.
void require_read_back(const fs::path& path, const std::function<bool()>& matches);

// The same, for a file that should hold those tensors or those bytes.
void verify_written(const fs::path& path, const TensorTable& tensors);
void verify_written(const fs::path& path, std::string_view bytes);

}  // namespace halftune
