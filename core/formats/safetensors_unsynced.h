#pragma once

#include "formats/safetensors.h"

namespace halftune {

// As write_safetensors, but does not wait for the disk. For a file that has a checksum and can be made again.
void write_safetensors_unsynced(const fs::path& path, const TensorFile& content);

}  // namespace halftune
