#include "train/tensor_stream.h"

#include <ATen/ATen.h>

namespace halftune {

TensorStream stream_of(const NamedTensors& tensors) {
  TensorStream stream{.fetch = [tensors](const std::string& name) { return tensors.at(name); }};
  for (const auto& [name, tensor] : tensors) {
    const TensorTable of_its_type = stored_view_of({{name, at::empty({0}, tensor.scalar_type())}});
    stream.layout[name] = {of_its_type.at(name).dtype, tensor.sizes().vec()};
  }
  return stream;
}

}  // namespace halftune
