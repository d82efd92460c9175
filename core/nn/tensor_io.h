#pragma once

#include <ATen/core/Tensor.h>

#include "formats/safetensors.h"

// Between LibTorch's tensors and safetensors files.
namespace halftune {

using NamedTensors = std::map<std::string, at::Tensor>;

// A CPU tensor over the stored bytes, with no copy unless they are misaligned. A weight that has a scale
// comes back multiplied by it, in fp32. It must not be written to.
at::Tensor view_of(const StoredTensor& stored);

// Its name in a file, such as F16.
std::string stored_dtype(at::ScalarType dtype);

// Describes contiguous CPU tensors for writing. They must outlive the table.
TensorTable stored_view_of(const NamedTensors& tensors);

// Detached, contiguous and on the CPU.
NamedTensors on_host(const NamedTensors& tensors);

}  // namespace halftune
