#pragma once

#include "nn/adapter.h"
#include "nn/storage/weight_layout.h"
#include "nn/weights.h"

namespace halftune {

// One tensor of a layer: the model's own, unless the pass has a tuned one of its name.
class Parameter {
 public:
  // An absent one, such as no bias.
  Parameter() = default;
  Parameter(const Weights& weights, const std::string& name, const Shape& shape)
      : name_(concat(weights.path(), ".", name)),
        own_(weights.get_weight(name, shape)),
        planned_(weights.options()) {}

  // Of the layer's inputs and outputs. A tuned tensor is fp32 whatever this is.
  at::ScalarType dtype() const { return planned_.dtype().toScalarType(); }

  ProductWeight for_product(const Pass& pass) const {
    if (!own_.tensor.defined() && !own_.packed) return {};
    if (at::Tensor tuned = pass.tuned(name_); tuned.defined()) return tuned;
    if (own_.packed) return own_;
    return channels_last(own_.tensor.to(planned_));
  }

  at::Tensor in(const Pass& pass) const { return for_product(pass).values(); }

 private:
  std::string name_;
  ProductWeight own_;
  at::TensorOptions planned_;
};

}  // namespace halftune
