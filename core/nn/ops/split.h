#pragma once

#include <ATen/core/Tensor.h>

namespace halftune {

// As split_with_sizes, but what is written to the parts' GradientPlaces needs no joining in the backward
// pass.
std::vector<at::Tensor> split_views(const at::Tensor& whole, const std::vector<std::int64_t>& sizes,
                                    std::int64_t axis = -1);

// Where an operation's backward pass should write an operand's gradient.
class GradientPlace {
 public:
  explicit GradientPlace(const at::Tensor& operand);

  // Uninitialised, and with contiguous rows. For one of the split_views, it is a view of the whole's
  // gradient.
  at::Tensor take() const;

 private:
  std::vector<std::int64_t> shape_;
  at::TensorOptions options_;
  std::shared_ptr<torch::autograd::Node> split_;  // null for any other operand
  std::size_t index_;
};

}  // namespace halftune
