#pragma once

#include <ATen/core/Tensor.h>

namespace halftune {

// A frozen weight, dense and in the order that suits its device. Tensor cores read a convolution's channels
// last, and cuDNN would otherwise reorder its weight at every call.
at::Tensor channels_last(const at::Tensor& weight);

}  // namespace halftune
