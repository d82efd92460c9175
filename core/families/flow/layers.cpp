#include "families/flow/layers.h"

#include <ATen/ATen.h>

#include "nn/ops/attention.h"
#include "nn/ops/gating.h"
#include "nn/ops/split.h"
#include "nn/remakeable.h"

namespace halftune::flow {
namespace {

std::int64_t key_width_of(const BlockSizes& sizes) {
  return sizes.key_width > 0 ? sizes.key_width : sizes.width;
}

}  // namespace

at::ScalarType stream_dtype(const Weights& weights) {
  return weights.options().dtype() == at::kBFloat16 ? at::kBFloat16 : at::kFloat;
}

Tensors modulation_parts(const at::Tensor& all, std::int64_t count) {
  return all.to(at::kFloat).unsqueeze(1).chunk(count, 2);
}

void update_together(std::span<Residual> streams, const std::vector<GatedModulation>& modulations,
                     const ModulatedNorm& norm, const Pass& pass,
                     const std::function<at::Tensor(const at::Tensor&)>& layer) {
  Tensors parts;
  std::vector<std::int64_t> lengths;
  for (Residual& stream : streams) {
    parts.push_back(norm(stream, pass, modulations[parts.size()].input));
    lengths.push_back(parts.back().size(1));
  }
  const at::Tensor input = parts.size() == 1 ? parts.front() : at::cat(parts, 1);
  parts.clear();
  parts = streams.size() == 1 ? Tensors(1, layer(input)) : split_views(layer(input), lengths, 1);
  for (std::size_t index = 0; index < parts.size(); ++index)
    streams[index].add(parts[index], modulations[index].gate);
}

Tensors sums_of(std::span<Residual> streams) {
  Tensors sums;
  for (Residual& stream : streams) sums.push_back(stream.sum());
  return sums;
}

at::Tensor activated(const at::Tensor& input, Activation activation) {
  if (activation == Activation::silu) return at::silu(input);
  return at::gelu(input, activation == Activation::gelu ? "none" : "tanh");
}

Mlp::Mlp(const Weights& weights, const std::array<const char*, 2>& names, Sizes sizes, Activation activation,
         Bias bias)
    : first_(weights / names[0], sizes.inputs, sizes.hidden, bias),
      second_(weights / names[1], sizes.hidden, sizes.outputs, bias),
      activation_(activation) {}

at::Tensor Mlp::operator()(const at::Tensor& input, const Pass& pass) const {
  const at::Tensor hidden = remakeable({first_(input, pass)},
                                       [this](at::TensorList own) { return activated(own[0], activation_); });
  return second_(hidden, pass);
}

SwiGlu::SwiGlu(const Weights& weights, const std::array<const char*, 3>& names, const BlockSizes& sizes)
    : gated_(weights, {names[0], names[1]}, sizes.width, sizes.hidden_width, Bias::without),
      down_(weights / names[2], sizes.hidden_width, sizes.width, Bias::without) {}

at::Tensor SwiGlu::operator()(const at::Tensor& input, const Pass& pass) const {
  return down_(gated_(input, pass), pass);
}

FusedSwiGlu::FusedSwiGlu(const Weights& weights, const BlockSizes& sizes)
    : in_(weights / "linear_in", sizes.width, 2 * sizes.hidden_width, Bias::without),
      out_(weights / "linear_out", sizes.hidden_width, sizes.width, Bias::without) {}

at::Tensor FusedSwiGlu::operator()(const at::Tensor& input, const Pass& pass) const {
  const at::Tensor hidden = gated_silu(in_(input, pass));
  return out_(hidden, pass);
}

at::Tensor attention_of(const Heads& all, bool causal) {
  return attention_product(all.query.flatten(2), all.key.flatten(2), all.value.flatten(2), all.query.size(2),
                           causal);
}

HeadNorms::HeadNorms(const Weights& weights, std::int64_t head_width, double epsilon,
                     const AttentionNames& names, NormScale scale)
    : query_(weights / names.query_norm, head_width, epsilon, scale),
      key_(weights / names.key_norm, head_width, epsilon, scale) {}

Projections HeadNorms::operator()(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                  const Pass& pass) const {
  Projected queries = query_.of_heads(query, pass);
  Projected keys = key_.of_heads(key, pass);
  return {std::move(queries), std::move(keys), {value}};
}

SelfProjections::SelfProjections(const Weights& weights, const BlockSizes& sizes, double epsilon,
                                 const AttentionNames& names, NormScale scale)
    : head_width_(sizes.head_width),
      qkv_(weights, sizes.width,
           {{names.query, sizes.width}, {names.key, key_width_of(sizes)}, {names.value, key_width_of(sizes)}},
           Bias::without),
      norms_(weights, sizes.head_width, epsilon, names, scale),
      output_(weights / names.output, sizes.width, sizes.width, Bias::without) {}

Projections SelfProjections::projections(const at::Tensor& tokens, const Pass& pass) const {
  const Tensors all = qkv_(tokens, pass);
  return norms_(all[0], all[1], all[2], pass);
}

CrossProjections::CrossProjections(const Weights& weights, const BlockSizes& sizes,
                                   std::int64_t context_width, double epsilon, const AttentionNames& names)
    : head_width_(sizes.head_width),
      query_(weights / names.query, sizes.width, sizes.width, Bias::without),
      keys_and_values_(weights, context_width, {{names.key, sizes.width}, {names.value, sizes.width}},
                       Bias::without),
      norms_(weights, sizes.head_width, epsilon, names),
      output_(weights / names.output, sizes.width, sizes.width, Bias::without) {}

Heads CrossProjections::heads(const at::Tensor& tokens, const at::Tensor& context, const Rotation& rotation,
                              const Pass& pass) const {
  const Tensors both = keys_and_values_(context, pass);
  return heads_of(norms_(query_(tokens, pass), both[0], both[1], pass), head_width_, rotation);
}

}  // namespace halftune::flow
