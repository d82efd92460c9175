#include "nn/layers.h"

#include <ATen/ATen.h>

#include "nn/ops/gating.h"
#include "nn/ops/pointwise.h"

namespace halftune {
namespace {

template <typename Compute>
at::Tensor run_layer(const std::string& path, const Parameter& weight, const at::Tensor& input,
                     const Pass& pass, const Compute& compute) {
  return pass.watch == nullptr ? compute(input.to(weight.dtype())) : pass.watch->run(path, input, compute);
}

}  // namespace

Linear::Linear(const Weights& weights, std::int64_t inputs, std::int64_t outputs, Bias bias)
    : path_(weights.path()),
      weight_(weights, "weight", {outputs, inputs}),
      bias_(bias == Bias::with ? Parameter(weights, "bias", {outputs}) : Parameter()) {}

at::Tensor Linear::operator()(const at::Tensor& input, const Pass& pass) const {
  return run_layer(path_, weight_, input, pass, [&](const at::Tensor& own) {
    return pass.adapted({path_, weight_.for_product(pass), bias_.in(pass)}, own);
  });
}

SlicedLinear::SlicedLinear(const Weights& weights, std::int64_t inputs, const std::vector<RowSlice>& slices,
                           Bias bias)
    : weight_(weights.get_joined(slices, inputs)) {
  std::vector<at::Tensor> biases;
  for (const RowSlice& slice : slices) {
    const Linear& layer = slices_.emplace_back(weights / slice.name, inputs, slice.rows, bias);
    rows_.push_back(slice.rows);
    if (weight_ && bias == Bias::with) biases.push_back(layer.bias_.in({}));
  }
  if (!biases.empty()) bias_ = at::cat(biases);
}

std::optional<std::vector<LowRankUpdate>> SlicedLinear::updates(const at::Tensor& input,
                                                                const Pass& pass) const {
  std::vector<LowRankUpdate> all;
  std::int64_t next = 0;
  for (std::size_t index = 0; index < slices_.size(); ++index) {
    const std::string& path = slices_[index].path_;
    const std::int64_t first = std::exchange(next, next + rows_[index]);
    if (pass.tuned(path + ".weight").defined() || pass.tuned(path + ".bias").defined()) return std::nullopt;
    const auto own = pass.low_ranks(path, input);
    if (!own) return std::nullopt;
    for (const LowRankUpdate& update : *own) all.emplace_back(update).first = first;
  }
  return all;
}

at::Tensor SlicedLinear::joined(const at::Tensor& input, const Pass& pass) const {
  const auto all = weight_ && pass.watch == nullptr ? updates(input, pass) : std::nullopt;
  if (!all) return {};
  return linear_product(input.to(slices_.front().weight_.dtype()), weight_, bias_, *all, pass.copies.get());
}

std::vector<at::Tensor> SlicedLinear::operator()(const at::Tensor& input, const Pass& pass) const {
  if (const at::Tensor all = joined(input, pass); all.defined()) return all.split_with_sizes(rows_, -1);
  std::vector<at::Tensor> outputs;
  outputs.reserve(slices_.size());
  for (const Linear& slice : slices_) outputs.push_back(slice(input, pass));
  return outputs;
}

at::Tensor GatedLinear::operator()(const at::Tensor& input, const Pass& pass, bool wide) const {
  at::Tensor first = both_.joined(input, pass);
  const bool is_joined = first.defined();
  if (!is_joined) first = both_.slices_[0](input, pass);
  if (wide) first = first.to(at::kFloat);
  return is_joined ? gated_silu(first) : gated_silu(first, both_.slices_[1](input, pass));
}

Conv2d::Conv2d(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t kernel,
               Window window)
    : path_(weights.path()),
      weight_(weights, "weight", {outputs, inputs, kernel, kernel}),
      bias_(weights, "bias", {outputs}),
      window_(window),
      pointwise_(kernel == 1) {}

at::Tensor Conv2d::operator()(const at::Tensor& input, const Pass& pass) const {
  return run_layer(path_, weight_, input, pass, [&](const at::Tensor& own) {
    if (!pointwise_) return pass.adapted({path_, weight_.for_product(pass), bias_.in(pass), window_}, own);
    return pass.adapted({path_, weight_.for_product(pass), bias_.in(pass)}, own.permute({0, 2, 3, 1}))
        .permute({0, 3, 1, 2})
        .contiguous(own.suggest_memory_format());
  });
}

GroupNorm::GroupNorm(const Weights& weights, std::int64_t groups, std::int64_t channels, double epsilon)
    : path_(weights.path()),
      weight_(weights, "weight", {channels}),
      bias_(weights, "bias", {channels}),
      groups_(groups),
      epsilon_(epsilon) {}

at::Tensor GroupNorm::operator()(const at::Tensor& input, const Pass& pass) const {
  return run_layer(path_, weight_, input, pass, [&](const at::Tensor& own) {
    return group_norm(own, groups_, weight_.in(pass), bias_.in(pass), epsilon_);
  });
}

LayerNorm::LayerNorm(const Weights& weights, std::int64_t width)
    : path_(weights.path()), weight_(weights, "weight", {width}), bias_(weights, "bias", {width}) {}

at::Tensor LayerNorm::operator()(const at::Tensor& input, const Pass& pass) const {
  return run_layer(path_, weight_, input, pass, [&](const at::Tensor& own) {
    return layer_norm(own, weight_.in(pass), bias_.in(pass), 1e-5);
  });
}

RmsNorm::RmsNorm(const Weights& weights, std::int64_t width, double epsilon, NormScale scale)
    : path_(weights.path()), weight_(weights, "weight", {width}), epsilon_(epsilon), scale_(scale) {}

at::Tensor RmsNorm::operator()(const at::Tensor& input, const Pass& pass) const {
  const at::Tensor unit = rms_norm(input, epsilon_, pass.watch == nullptr ? weight_.dtype() : at::kFloat);
  return run_layer(path_, weight_, unit, pass, [&](const at::Tensor& own) {
    // 1 + weight would lose most of a small weight in half precision.
    return scale_ == NormScale::weight ? own * weight_.in(pass) : at::addcmul(own, own, weight_.in(pass));
  });
}

}  // namespace halftune
