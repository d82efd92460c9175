#include <ATen/ATen.h>

#include <cmath>

#include "base/rounding.h"
#include "nn/ops/delta_rule_paths.h"

namespace halftune {
namespace {

constexpr std::int64_t plain_delta_chunk = 64;

// For each place from `first` to `end`, the number of its text. Those before the first token have their own.
at::Tensor text_numbers(const DeltaCall& call, std::int64_t first, std::int64_t end) {
  const at::Tensor places = at::arange(first, end, call.inputs.gates.options().dtype(at::kInt));
  const at::Tensor starts = call.starts();
  if (!starts.defined()) return at::zeros_like(places);
  return (places.unsqueeze(1) >= starts.slice(0, 0, -1)).sum(1);
}

// `texts` starts with the earlier taps' places.
at::Tensor convolved(const DeltaCall& call, const at::Tensor& texts) {
  const std::int64_t earlier = call.weights.config.taps - 1;
  at::Tensor rows = call.inputs.mixed.to(at::kFloat);
  if (!call.memory.defined()) rows = at::constant_pad_nd(rows, {0, 0, earlier, 0});
  const auto at_tap = [&](const at::Tensor& all, std::int64_t tap) {
    return all.narrow(0, tap, call.tokens());
  };
  at::Tensor sum = at_tap(rows, earlier) * call.weights.taps[earlier];
  for (std::int64_t tap = 0; tap < earlier; ++tap) {
    const at::Tensor seen = (at_tap(texts, tap) == at_tap(texts, earlier)).unsqueeze(1);
    sum = at::addcmul(sum, at_tap(rows, tap) * seen, call.weights.taps[tap]);
  }
  return at::silu(sum);
}

// Of the identity plus a strictly lower matrix, from that of ever larger blocks on the diagonal. LibTorch's
// triangular solver has no meta kernel.
at::Tensor unit_lower_inverse(const at::Tensor& lower) {
  const at::Tensor places = at::arange(lower.size(-1), lower.options());
  const auto within = [&](std::int64_t size) {
    const at::Tensor blocks = (places / size).floor();
    return (blocks.unsqueeze(1) == blocks).to(at::kFloat);
  };
  at::Tensor inverse = within(1) - lower * within(2);
  for (std::int64_t size = 2; size < lower.size(-1); size *= 2)
    inverse = inverse - inverse.matmul(lower * (within(2 * size) - within(size))).matmul(inverse);
  return inverse;
}

}  // namespace

at::Tensor plain_delta_rule(const DeltaCall& call) {
  const DeltaWeights& weights = call.weights;
  const DeltaNetConfig& config = weights.config;
  const std::int64_t tokens = call.tokens();
  const std::int64_t size = std::min(tokens, plain_delta_chunk);
  const std::int64_t padded = rounded_up(tokens, size);
  const at::Tensor texts = text_numbers(call, -config.taps, padded);

  // [chunks, value heads, tokens, width]. The padding neither writes nor decays.
  const auto chunked = [&](const at::Tensor& rows, std::int64_t width) {
    const at::Tensor heads =
        at::constant_pad_nd(rows, {0, 0, 0, padded - tokens}).view({padded / size, size, -1, 1, width});
    return heads.permute({0, 2, 3, 1, 4})
        .expand({-1, -1, config.value_heads / heads.size(2), -1, -1})
        .contiguous()
        .flatten(1, 2);
  };
  const auto unit = [](const at::Tensor& heads) {
    return heads * ((heads * heads).sum(-1, /*keepdim=*/true) + 1e-6).rsqrt();
  };
  const std::int64_t of_keys = config.key_heads * config.key_width;
  const auto parts = convolved(call, texts.slice(0, 1))
                         .split_with_sizes({of_keys, of_keys, config.value_heads * config.value_width}, 1);
  const at::Tensor queries = unit(chunked(parts[0], config.key_width)) / std::sqrt(config.key_width);
  const at::Tensor keys = unit(chunked(parts[1], config.key_width));
  const at::Tensor writes = chunked(call.inputs.writes.to(at::kFloat).sigmoid(), 1);
  const at::Tensor logs =
      chunked(at::softplus(call.inputs.decays.to(at::kFloat) + weights.biases) * -weights.rates, 1);

  const at::Tensor own = texts.slice(0, config.taps).view({-1, 1, size, 1});
  const at::Tensor before = texts.slice(0, config.taps - 1, -1, size).view({-1, 1, 1, 1});
  // Differences of one running sum would lose the small terms after a large one.
  const at::Tensor spans = logs.expand({-1, -1, -1, size}).tril(-1).cumsum(2);
  const at::Tensor shares = (spans.exp() * (own == own.mT())).tril();
  const at::Tensor remains = logs.cumsum(2).exp() * (own == before);
  const at::Tensor mixing =
      unit_lower_inverse((keys.matmul(keys.mT()) * shares * writes).tril(-1)) * writes.mT();

  const auto values = mixing.matmul(chunked(parts[2], config.value_width)).unbind();
  const auto recalling = mixing.matmul(keys * remains).unbind();
  const auto reading = (queries * remains).unbind();
  const auto scores = (queries.matmul(keys.mT()) * shares).unbind();
  const auto storing = (keys.mT() * shares.slice(2, -1)).unbind();
  const auto kept = remains.slice(2, -1).unbind();
  at::Tensor memory = call.memory.defined()
                          ? call.memory
                          : keys.new_zeros({config.value_heads, config.key_width, config.value_width});
  std::vector<at::Tensor> outputs;
  for (std::size_t chunk = 0; chunk < values.size(); ++chunk) {
    const at::Tensor written = values[chunk] - recalling[chunk].bmm(memory);
    outputs.push_back(reading[chunk].bmm(memory).baddbmm(scores[chunk], written).transpose(0, 1));
    memory = (memory * kept[chunk]).baddbmm(storing[chunk], written);
  }
  if (call.memory.defined()) call.memory.copy_(memory);

  const at::Tensor heads = at::cat(outputs).slice(0, 0, tokens);
  const at::Tensor normed =
      heads * ((heads * heads).mean(-1, /*keepdim=*/true) + weights.epsilon).rsqrt() * weights.norm;
  return (normed.flatten(1) * at::silu(call.inputs.gates.to(at::kFloat))).to(call.inputs.gates.scalar_type());
}

}  // namespace halftune
