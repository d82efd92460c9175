#pragma once

#include "formats/tensor_names.h"

namespace halftune {

// Under diffusers' present names, from its old ones, LDM's or Wan's. A kernel for one frame becomes an
// image's.
TensorTable canonical_vae(const TensorTable& tensors);

// From LDM's names to diffusers'.
Prefixes ldm_vae_prefixes(std::int64_t levels, std::int64_t resnets);

}  // namespace halftune
