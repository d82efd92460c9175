#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/parallel.h"
#include "nn/cpu/attention_blocks.h"
#include "nn/cpu/processor.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/precision.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Each thread widens a whole head's keys and values, which for the VAE's one wide head is too much.
constexpr std::int64_t widest_blocked_head = 160;

// All contiguous. Heads are numbered through the batch.
struct HeadArrays {
  at::Tensor query, key, value;
  at::Tensor output;    // in fp32
  at::Tensor log_sums;  // [batch, heads, queries]

  std::int64_t heads() const { return log_sums.size(1); }
  std::int64_t count() const { return query.size(0) * heads(); }
  std::int64_t width() const { return query.size(2) / heads(); }

  void* start(const at::Tensor& tokens, std::int64_t head) const {
    const std::int64_t offset = head / heads() * tokens.size(1) * tokens.size(2) + head % heads() * width();
    return static_cast<char*>(tokens.data_ptr()) + offset * tokens.element_size();
  }

  AttentionHead operator[](std::int64_t head) const {
    return {.type = precision_of(query.scalar_type()),
            .queries = query.size(1),
            .keys = key.size(1),
            .width = width(),
            .token_step = query.size(2),
            .query = start(query, head),
            .key = start(key, head),
            .value = start(value, head),
            .output = static_cast<float*>(start(output, head)),
            .log_sums = log_sums.data_ptr<float>() + head * query.size(1)};
  }
};

struct BlockedAttention : torch::autograd::Function<BlockedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, std::int64_t heads) {
    const HeadArrays arrays{query, key, value, at::empty(query.sizes(), at::kFloat),
                            at::empty({query.size(0), heads, query.size(1)}, at::kFloat)};
    const Stretch queries{0, query.size(1)};
    const std::int64_t wanted = divided_up(4 * std::int64_t{at::get_num_threads()}, arrays.count());
    const std::int64_t size = rounded_up(divided_up(queries.count, wanted), AttentionHead::query_block);
    const std::int64_t pieces = divided_up(queries.count, size);
    in_parallel(arrays.count() * pieces, [&](std::int64_t task) {
      attend(arrays[task / pieces], queries.piece(task % pieces, size));
    });
    // The backward pass subtracts nearly equal terms made from the output, so it needs it unrounded.
    context->save_for_backward({query, key, value, arrays.output, arrays.log_sums});
    return arrays.output.to(query.scalar_type());
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const HeadArrays arrays{saved[0], saved[1], saved[2], saved[3], saved[4]};
    const at::Tensor gradient = gradients[0].contiguous();
    variable_list result = {
        at::empty_like(arrays.query), at::empty_like(arrays.key), at::empty_like(arrays.value), {}};
    in_parallel(arrays.count(), [&](std::int64_t head) {
      attention_gradients(arrays[head], {arrays.start(gradient, head), arrays.start(result[0], head),
                                         arrays.start(result[1], head), arrays.start(result[2], head)});
    });
    return result;
  }
};

}  // namespace

bool blocked_attention_pays(const at::Tensor& query, std::int64_t heads) {
  const std::int64_t width = query.size(2) / heads;
  return query.is_cpu() && own_products_pay() && width % AttentionHead::width_unit == 0 &&
         width <= widest_blocked_head;
}

at::Tensor blocked_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads) {
  return BlockedAttention::apply(query.contiguous(), key.contiguous(), value.contiguous(), heads);
}

}  // namespace halftune
