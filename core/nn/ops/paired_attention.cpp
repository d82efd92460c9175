#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/parallel.h"
#include "nn/cpu/processor.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/ops/products.h"
#include "nn/remakeable.h"
#include "nn/trace.h"

// Scores are fp32, and are rounded to bf16 only to be multiplied, as in a GPU's kernels.
namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// So many queries' scores are made at a time.
constexpr std::int64_t paired_query_block = 192;
// Up to so many keys, attending again costs little beside a block's products.
constexpr std::int64_t few_keys = 256;

// Calls `work` with a function that takes [batch, tokens, heads * width] to one head's [tokens, width].
template <typename Work>
void for_each_head(std::int64_t batch, std::int64_t heads, const Work& work) {
  in_parallel(batch * heads, [&](std::int64_t head) {
    const at::NoGradGuard no_grad;
    work([&](const at::Tensor& tokens) {
      return tokens[head / heads].unflatten(1, {heads, -1}).select(1, head % heads);
    });
  });
}

at::Tensor attention_weights(const at::Tensor& queries, const at::Tensor& keys, std::int64_t zero_keys) {
  const at::Tensor scores =
      fp32_product(queries, keys.t()).mul_(1 / std::sqrt(static_cast<double>(keys.size(1))));
  if (zero_keys == 0) return scores.softmax(1);
  // Each scores 0, so one column can draw what they all do.
  return at::constant_pad_nd(scores, {0, 1}, std::log(zero_keys)).softmax(1).slice(1, 0, -1).contiguous();
}

struct PairedAttention : torch::autograd::Function<PairedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, std::int64_t heads, std::int64_t zero_keys) {
    at::Tensor output = at::empty_like(query);
    for_each_head(query.size(0), heads, [&](const auto& of_head) {
      const at::Tensor keys = of_head(key).contiguous();
      const at::Tensor values = of_head(value).contiguous();
      for (std::int64_t first = 0; first < query.size(1); first += paired_query_block) {
        const auto of_block = [&](const at::Tensor& tokens) {
          return of_head(tokens).slice(0, first, first + paired_query_block);
        };
        of_block(output).copy_(
            fp32_product(attention_weights(of_block(query), keys, zero_keys).to(at::kBFloat16), values));
      }
    });
    context->save_for_backward({query, key, value});
    context->saved_data["heads"] = heads;
    context->saved_data["zero_keys"] = zero_keys;
    return output;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    variable_list result = {
        at::empty_like(saved[0]), at::empty_like(saved[1]), at::empty_like(saved[2]), {}, {}};
    const std::int64_t zero_keys = context->saved_data["zero_keys"].toInt();
    for_each_head(saved[0].size(0), context->saved_data["heads"].toInt(), [&](const auto& of_head) {
      const at::Tensor keys = of_head(saved[1]).contiguous();
      const at::Tensor values = of_head(saved[2]).contiguous();
      const double scale = 1 / std::sqrt(static_cast<double>(keys.size(1)));
      // Transposed, so that the large operand of their products is the right one, which may lie either way.
      const at::Tensor sums = at::zeros({2, keys.size(1), keys.size(0)}, at::kFloat);
      for (std::int64_t first = 0; first < saved[0].size(1); first += paired_query_block) {
        const auto of_block = [&](const at::Tensor& tokens) {
          return of_head(tokens).slice(0, first, first + paired_query_block);
        };
        const at::Tensor queries = of_block(saved[0]).contiguous();
        const at::Tensor gradient = of_block(gradients[0]).contiguous();
        const at::Tensor weights = attention_weights(queries, keys, zero_keys);
        const at::Tensor for_scores =
            at::_softmax_backward_data(fp32_product(gradient, values.t()), weights, 1, at::kFloat)
                .to(at::kBFloat16);
        of_block(result[0]).copy_(fp32_product(for_scores, keys).mul_(scale));
        sums[0].add_(fp32_product(queries.t(), for_scores), scale);
        sums[1].add_(fp32_product(gradient.t(), weights.to(at::kBFloat16)));
      }
      of_head(result[1]).copy_(sums[0].t());
      of_head(result[2]).copy_(sums[1].t());
    });
    return result;
  }
};

}  // namespace

// Narrow heads spend their time on the scores, and few tokens on the calls.
bool paired_attention_pays(const at::Tensor& query, const at::Tensor& key, std::int64_t heads,
                           std::int64_t zero_keys) {
  return target_of(query.device()).is_cpu() && paired_products_run() && query.size(2) / heads >= 128 &&
         key.size(1) + zero_keys >= 128 && heads > 1;
}

at::Tensor paired_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            std::int64_t heads, std::int64_t zero_keys) {
  const auto attend = [=](at::TensorList own) {
    if (!own[0].is_meta()) return PairedAttention::apply(own[0], own[1], own[2], heads, zero_keys);
    return traced(at::empty_like(own[0]), own.vec(),
                  {.saved = own.vec(), .work = 2 * product_work(own[1].size(1), own[0])});
  };
  const std::vector<at::Tensor> operands = {query, key, value};
  return key.size(1) <= few_keys ? remakeable(operands, attend) : attend(operands);
}

}  // namespace halftune
