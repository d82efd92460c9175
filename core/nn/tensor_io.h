#pragma once

#include <ATen/core/Tensor.h>

#include "formats/safetensors.h"

// Between LibTorch's tensors and safetensors files.
namespace halftune {

using NamedTensors = std::map<std::string, at::Tensor>;

// A CPU tensor over the stored bytes, with no copy unless they are misaligned. One that is_encoded comes back
// decoded, in fp32. It must not be written to.
at::Tensor view_of(const StoredTensor& stored);
// The same in that type. One that is_encoded never lies whole in another.
at::Tensor view_of(const StoredTensor& stored, at::ScalarType dtype);

// Values of a tensor that is_encoded, in the order of its bytes, as a vector in fp32. Whole rows are
// quickest.
at::Tensor decoded_values(const StoredTensor& stored, std::int64_t first, std::int64_t count);

// In one pass that allocates nothing, so it suits a whole weight. It waits for the device.
bool all_finite(const at::Tensor& tensor);

// Its name in a file, such as F16.
std::string stored_dtype(at::ScalarType dtype);

// Describes contiguous CPU tensors for writing. They must outlive the table.
TensorTable stored_view_of(const NamedTensors& tensors);

// Joins each name's tensors along the batch axis.
NamedTensors batched(const std::vector<NamedTensors>& examples);

// Detached, contiguous and on the CPU.
NamedTensors on_host(const NamedTensors& tensors);

}  // namespace halftune
