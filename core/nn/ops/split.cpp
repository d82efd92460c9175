#include "nn/ops/split.h"

#include "nn/ops/rowwise.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct SplitGradient {
  std::vector<std::int64_t> shape, sizes;
  std::int64_t axis;
  // From the first place that is taken until the split's own backward pass.
  at::Tensor whole;
  variable_list free_places;
};

struct SplitViews : torch::autograd::Function<SplitViews> {
  static variable_list forward(AutogradContext* context, const at::Tensor& whole,
                               const std::vector<std::int64_t>& sizes, std::int64_t axis) {
    remember(context, SplitGradient{whole.sizes().vec(), sizes, axis});
    return whole.split_with_sizes(sizes, axis);
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    auto& own = remembered<SplitGradient>(context);
    if (!own.whole.defined()) return {at::cat(gradients, own.axis), {}, {}};
    own.free_places.clear();
    const at::Tensor whole = std::exchange(own.whole, {});
    for (auto gradient = gradients.begin();
         const at::Tensor& place : whole.split_with_sizes(own.sizes, own.axis)) {
      if (!gradient->is_alias_of(whole)) place.copy_(*gradient);
      ++gradient;
    }
    return {whole, {}, {}};
  }
};

using SplitNode = torch::autograd::CppNode<SplitViews>;

}  // namespace

std::vector<at::Tensor> split_views(const at::Tensor& whole, const std::vector<std::int64_t>& sizes,
                                    std::int64_t axis) {
  if (whole.is_meta() || !whole.requires_grad()) return whole.split_with_sizes(sizes, axis);
  return SplitViews::apply(whole, sizes, axis);
}

GradientPlace::GradientPlace(const at::Tensor& operand)
    : shape_(operand.sizes().vec()),
      options_(operand.options()),
      split_(std::dynamic_pointer_cast<SplitNode>(operand.grad_fn())),
      index_(operand.output_nr()) {}

at::Tensor GradientPlace::take() const {
  if (split_) {
    auto& own = remembered<SplitGradient>(&static_cast<SplitNode&>(*split_).ctx_);
    if (!own.whole.defined()) {
      own.whole = at::empty(own.shape, options_);
      own.free_places = own.whole.split_with_sizes(own.sizes, own.axis);
    }
    // Autograd adds up the gradients of a part that has several uses.
    if (own.free_places[index_].defined()) return std::exchange(own.free_places[index_], {});
  }
  return at::empty(shape_, options_);
}

}  // namespace halftune
