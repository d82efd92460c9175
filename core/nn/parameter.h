#pragma once

#include "nn/adapter.h"
#include "nn/weights.h"

namespace halftune {

// One tensor of a layer: the model's own, unless the pass has a tuned one of its name.
class Parameter {
 public:
  // An absent one, such as no bias.
  Parameter() = default;
  Parameter(const Weights& weights, const std::string& name, const Shape& shape)
      : name_(concat(weights.path(), ".", name)),
        own_(weights.get(name, shape)),
        planned_(weights.options()) {}

  // Of the layer's inputs and outputs. A tuned tensor is fp32 whatever this is.
  at::ScalarType dtype() const { return planned_.dtype().toScalarType(); }

  at::Tensor in(const Pass& pass) const {
    if (!own_.defined()) return {};
    at::Tensor tuned = pass.tuned(name_);
    return tuned.defined() ? tuned : own_.to(planned_).contiguous();
  }

 private:
  std::string name_;
  at::Tensor own_;
  at::TensorOptions planned_;
};

}  // namespace halftune
