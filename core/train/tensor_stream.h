#pragma once

#include <functional>

#include "nn/tensor_io.h"

namespace halftune {

// Tensors that are asked for one at a time, so that no second copy of them all is ever made.
struct TensorStream {
  TensorTable layout;  // types and shapes only
  std::function<at::Tensor(const std::string& name)> fetch;
};

TensorStream stream_of(const NamedTensors& tensors);

}  // namespace halftune
