#pragma once

#include "nn/pass.h"
#include "nn/trace.h"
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
        dtype_(weights.options().dtype().toScalarType()) {}

  // One that is small, and so is never quantised, offloaded or sharded while it is frozen.
  static Parameter plain(const Weights& weights, const std::string& name, const Shape& shape) {
    weights.get(name, shape);
    return {weights, name, shape};
  }

  bool is_tuned(const Pass& pass) const { return pass.tuned(name_).defined(); }
  // As the own tensors of a model that is tuned whole are.
  bool is_uploaded(const Pass& pass) const { return !is_tuned(pass) && own_->uploads(); }

  // Of the layer's inputs and outputs. A tuned tensor is fp32 whatever this is.
  at::ScalarType dtype() const { return dtype_; }

  ProductWeight for_product(const Pass& pass) const {
    if (!own_) return {};
    at::Tensor tuned = pass.tuned(name_);
    if (!tuned.defined()) return own_;
    // The model's own then stays in its file.
    trace_weight(name_, 0);
    return tuned;
  }

  at::Tensor in(const Pass& pass) const { return for_product(pass).values(); }

 private:
  std::string name_;
  Store own_;
  at::ScalarType dtype_ = at::kFloat;
};

}  // namespace halftune
