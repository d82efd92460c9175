#pragma once

#include "formats/safetensors.h"

namespace halftune {

// The file's tensors, with the scales of ComfyUI's fp8 and int8 formats attached to their weights and those
// formats' markers gone. Throws InputError, with no path in it, for any other format, and the JSON library's
// errors.
TensorTable with_scales(TensorFile file);

}  // namespace halftune
