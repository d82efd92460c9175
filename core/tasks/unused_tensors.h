#pragma once

#include "nn/tensor_io.h"

// What becomes of each tensor of a model's files: it is used, or named.
namespace halftune {

// The stored tensors that no layer asked for, with the prefix that the used ones' names have. Throws
// InputError for one inside a layer or a block that is used, since that was made to be run with it.
std::vector<std::string> unused_tensors(const fs::path& origin, const TensorTable& stored,
                                        const NamedTensors& used, const std::string& prefix = "");

// None if there are no names.
std::vector<std::string> unused_tensor_warnings(const fs::path& origin,
                                                const std::vector<std::string>& names);

}  // namespace halftune
