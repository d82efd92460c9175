#include "nn/range_watch.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/block_set.h"

namespace halftune {
namespace {

void raise_to_peak(double& highest, const at::Tensor& tensor) {
  if (!tensor.defined()) return;
  const auto peak = tensor.detach().abs().max().item<double>();
  highest = std::isnan(peak) ? std::numeric_limits<double>::infinity() : std::max(highest, peak);
}

}  // namespace

at::Tensor RangeWatch::run(const std::string& path, const at::Tensor& input,
                           const std::function<at::Tensor(const at::Tensor&)>& layer) {
  LayerRange*& range = by_path_[path];
  if (range == nullptr)
    range = &layers_.emplace_back(LayerRange{path, is_within(path, block_) ? block_ : path});
  const at::Tensor wide = input.to(at::kFloat);
  const at::Tensor output = layer(wide);
  raise_to_peak(range->input, wide);
  raise_to_peak(range->output, output);
  for (const at::Tensor& tensor : {wide, output}) {
    if (!tensor.requires_grad()) continue;
    tensor.register_hook([range](const at::Tensor& gradient) { raise_to_peak(range->gradient, gradient); });
  }
  return output;
}

}  // namespace halftune
