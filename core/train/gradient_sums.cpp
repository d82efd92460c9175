#include "train/gradient_sums.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

namespace halftune {

GradientSums::GradientSums(const Trainables& trainables)
    : trainables_(trainables), gathers_(total_bytes(trainables.tensors()) <= most_gathered_bytes) {
  for (const auto& [name, tensor] : trainables.tensors()) sums_.push_back(at::empty_like(tensor.detach()));
}

void GradientSums::clear() const { at::_foreach_zero_(sums_); }

Reached GradientSums::add(const std::function<void()>& backward) const {
  const auto ending = c10::make_scope_exit([&] { trainables_.clear_gradients(); });
  lend(Reached(sums_.size(), !gathers_));
  std::vector<std::int64_t> versions(sums_.size());
  std::ranges::transform(sums_, versions.begin(), [](const at::Tensor& sum) { return sum._version(); });
  backward();
  Reached reached;
  std::vector<at::Tensor> sums;
  std::vector<at::Tensor> fresh;
  for (const auto& [name, tensor] : trainables_.tensors()) {
    const at::Tensor& sum = sums_[reached.size()];
    const bool is_apart = tensor.grad().defined() && !tensor.grad().is_same(sum);
    reached.push_back(is_apart || sum._version() != versions[reached.size()]);
    if (!is_apart) continue;
    sums.push_back(sum);
    // LibTorch takes the tensors one at a time if any pair's strides differ, even on an axis of size 1.
    fresh.push_back(tensor.grad().as_strided(sum.sizes(), sum.strides()));
  }
  if (!sums.empty()) at::_foreach_add_(sums, fresh);
  return reached;
}

void GradientSums::lend(const Reached& reached) const {
  for (std::size_t index = 0; const auto& [name, tensor] : trainables_.tensors()) {
    tensor.mutable_grad() = reached[index] ? sums_[index] : at::Tensor();
    ++index;
  }
}

std::pair<at::Tensor, at::Tensor> GradientSums::summary() const {
  constexpr std::int64_t values_of_each = 61;
  std::vector<at::Tensor> samples;
  for (const at::Tensor& sum : sums_) {
    const std::int64_t count = std::min(sum.numel(), values_of_each);
    samples.push_back(sum.as_strided({count}, {sum.numel() / count}));
  }
  return {at::stack(at::_foreach_norm(sums_)).cpu(), at::cat(samples).cpu()};
}

}  // namespace halftune
