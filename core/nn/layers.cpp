#include "nn/layers.h"

#include <ATen/ATen.h>

#include <cmath>

#include "nn/ops/gating.h"
#include "nn/ops/split.h"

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

at::Tensor Linear::operator()(const at::Tensor& input, const Pass& pass, bool wide) const {
  if (!wide || weight_.dtype() != at::kHalf || bias_.in(pass).defined()) return (*this)(input, pass);
  const at::Tensor peak =
      at::linalg_vector_norm(input, INFINITY, {-1}, /*keepdim=*/true, at::kFloat).clamp_min(1);
  return (*this)(input / peak, pass) * peak;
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
  if (const at::Tensor all = joined(input, pass); all.defined()) return split_views(all, rows_);
  std::vector<at::Tensor> outputs;
  outputs.reserve(slices_.size());
  for (const Linear& slice : slices_) outputs.push_back(slice(input, pass));
  return outputs;
}

at::Tensor GatedLinear::operator()(const at::Tensor& input, const Pass& pass, bool wide) const {
  at::Tensor first = both_.joined(input, pass);
  const bool is_joined = first.defined();
  if (!is_joined) first = both_.slices_[0](input, pass);
  if (wide && first.scalar_type() == at::kHalf) first = first.to(at::kFloat);
  return is_joined ? gated(activation_, first) : gated(activation_, first, both_.slices_[1](input, pass));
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

GroupNorm::GroupNorm(const Weights& weights, std::int64_t groups, std::int64_t channels, double epsilon,
                     After after)
    : path_(weights.path()),
      weight_(weights, "weight", {channels}),
      bias_(weights, "bias", {channels}),
      groups_(groups),
      epsilon_(epsilon),
      after_(after) {}

at::Tensor GroupNorm::operator()(at::Tensor input, const Pass& pass, const at::Tensor& offset) const {
  const at::Tensor weight = weight_.in(pass);
  const at::Tensor bias = bias_.in(pass);
  if (pass.watch == nullptr)
    return group_norm(std::move(input), {groups_, epsilon_, weight_.dtype(), weight, bias, offset, after_});
  if (offset.defined()) input = input + offset.unsqueeze(2).unsqueeze(3);
  input = pass.watch->run(path_, input, [&](const at::Tensor& wide) {
    return group_norm(wide, {groups_, epsilon_, at::kFloat, weight, bias});
  });
  return after_ == After::silu ? at::silu(input) : input;
}

LayerNorm::LayerNorm(const Weights& weights, std::int64_t width, double epsilon)
    : path_(weights.path()),
      weight_(weights, "weight", {width}),
      bias_(weights, "bias", {width}),
      epsilon_(epsilon) {}

at::Tensor LayerNorm::operator()(Residual& stream, const Pass& pass) const {
  const at::Tensor weight = weight_.in(pass);
  const Norm norm{true, epsilon_, pass.watch == nullptr ? weight_.dtype() : at::kFloat, weight,
                  bias_.in(pass)};
  if (pass.watch == nullptr) return stream.normed(norm);
  return pass.watch->run(path_, stream.sum(), [&](const at::Tensor& wide) { return row_norm(wide, norm); });
}

ModulatedNorm::ModulatedNorm(const Weights& reader, double epsilon)
    : dtype_(reader.options().dtype().toScalarType()), epsilon_(epsilon) {}

at::Tensor ModulatedNorm::operator()(Residual& stream, const Pass& pass, const Modulation& modulation) const {
  return stream.normed({.centred = true,
                        .epsilon = epsilon_,
                        .dtype = pass.watch == nullptr ? dtype_ : at::kFloat,
                        .modulation = modulation});
}

at::Tensor ModulatedNorm::operator()(const at::Tensor& input, const Pass& pass,
                                     const Modulation& modulation) const {
  Residual stream(input);
  return (*this)(stream, pass, modulation);
}

RmsNorm::RmsNorm(const Weights& weights, std::int64_t width, double epsilon, NormScale scale)
    : path_(weights.path()),
      weight_(weights, "weight", {width}),
      width_(width),
      epsilon_(epsilon),
      scale_(scale) {}

Norm RmsNorm::in(const Pass& pass, const Modulation& modulation) const {
  return {false, epsilon_, weight_.dtype(), weight_.in(pass), {}, scale_, modulation};
}

at::Tensor RmsNorm::operator()(Residual& stream, const Pass& pass, const Modulation& modulation) const {
  const Norm norm = in(pass, modulation);
  if (pass.watch == nullptr) return stream.normed(norm);
  const auto weigh = [&](const at::Tensor& unit) { return weighted(unit, norm); };
  return modulated(pass.watch->run(path_, stream.normed({.epsilon = epsilon_}), weigh), modulation);
}

at::Tensor RmsNorm::operator()(const at::Tensor& input, const Pass& pass,
                               const Modulation& modulation) const {
  Residual stream(input);
  return (*this)(stream, pass, modulation);
}

void RmsNorm::add_to(Residual& stream, const at::Tensor& update, const at::Tensor& gate,
                     const Pass& pass) const {
  pass.watch == nullptr ? stream.add_normed(update, in(pass, {}), gate)
                        : stream.add((*this)(update, pass), gate);
}

void RmsNorm::add_to(Residual& stream, const at::Tensor& update, const Pass& pass) const {
  stream.add_wide_norm(update, in(pass, {}));
}

Projected RmsNorm::of_heads(const at::Tensor& tokens, const Pass& pass) const {
  if (pass.watch == nullptr) return {tokens, in(pass, {})};
  return {(*this)(tokens.unflatten(-1, {-1, width_}), pass).flatten(-2)};
}

}  // namespace halftune
