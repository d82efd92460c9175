#pragma once

#include "formats/safetensors.h"

namespace halftune {

// One network of a model, as it lies on disk.
template <typename Config>
struct StoredComponent {
  fs::path origin;      // for messages
  TensorTable tensors;  // under diffusers' names
  Config config;
  std::vector<std::string> warnings;
};

}  // namespace halftune
