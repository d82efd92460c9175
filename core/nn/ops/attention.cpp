#include "nn/ops/attention.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "nn/ops/cpu_kernels.h"
#include "nn/ops/fused_attention.h"
#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct WidenedAttention : torch::autograd::Function<WidenedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, bool causal) {
    const auto [wide, log_sums] = at::_scaled_dot_product_flash_attention_for_cpu(
        query.to(at::kFloat), key.to(at::kFloat), value.to(at::kFloat), /*dropout_p=*/0, causal);
    // The backward pass subtracts nearly equal terms made from the output, so it needs it unrounded.
    context->save_for_backward({query, key, value, wide, log_sums});
    context->saved_data["causal"] = causal;
    return wide.to(query.scalar_type());
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    variable_list saved = context->get_saved_variables();
    for (at::Tensor& tensor : saved) tensor = tensor.to(at::kFloat);
    const auto [query, key, value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
        gradients[0].to(at::kFloat), saved[0], saved[1], saved[2], saved[3], saved[4], /*dropout_p=*/0,
        context->saved_data["causal"].toBool());
    const at::ScalarType dtype = gradients[0].scalar_type();
    return {query.to(dtype), key.to(dtype), value.to(dtype), {}};
  }
};

}  // namespace

at::Tensor attention_product(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, bool causal) {
  // An override can give the three projections different types.
  const auto dtype = at::promote_types(at::result_type(query, key), value.scalar_type());
  const auto split = [&](const at::Tensor& tokens) {
    return tokens.unflatten(2, {-1, query.size(2) / heads});
  };
  if (!causal && !target_of(query.device()).is_cpu()) {
    const at::Tensor output =
        fastest_attention(split(query.to(dtype)), split(key.to(dtype)), split(value.to(dtype)));
    if (output.defined()) return output.flatten(2);
  }
  if (key.size(2) != query.size(2)) {
    const auto repeated = [&](const at::Tensor& own) { return repeated_heads(split(own), heads).flatten(2); };
    return attention_product(query, repeated(key), repeated(value), heads, causal);
  }
  if (!causal && dtype == at::kBFloat16 && paired_attention_pays(query, key, heads))
    return paired_attention(query.contiguous(), key.contiguous(), value.contiguous(), heads);
  if (query.is_meta()) return traced_attention(query.to(dtype), key.to(dtype), value.to(dtype), key.size(1));
  if (!causal && blocked_attention_pays(query, heads))
    return blocked_attention(query.to(dtype), key.to(dtype), value.to(dtype), heads);
  const auto by_head = [&](const at::Tensor& tokens) { return split(tokens.to(dtype)).transpose(1, 2); };
  const at::Tensor output =
      product_dtype(dtype, query.device()) != dtype
          ? WidenedAttention::apply(by_head(query), by_head(key), by_head(value), causal)
          : at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), {}, 0, causal);
  return output.transpose(1, 2).flatten(2);
}

}  // namespace halftune
