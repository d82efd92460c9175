#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <numeric>

#include "device/parallel.h"
#include "nn/cpu/attention_blocks.h"
#include "nn/cpu/processor.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Each thread widens a whole head's keys and values, which for the VAE's one wide head is too much.
constexpr std::int64_t widest_blocked_head = 160;

// All contiguous. Key heads are numbered through the batch.
struct HeadArrays {
  at::Tensor query, key, value;
  at::Tensor output;      // in fp32
  at::Tensor log_sums;    // [batch, heads, queries]
  at::Tensor first_keys;  // optional

  std::int64_t width() const { return query.size(2) / log_sums.size(1); }
  std::int64_t heads() const { return key.size(2) / width(); }
  std::int64_t count() const { return query.size(0) * heads(); }

  // Enough for so many tasks, and as many for each thread, unless a head has too few blocks of queries.
  std::int64_t shares(std::int64_t tasks) const {
    const std::int64_t threads = at::get_num_threads();
    return std::min(rounded_up(divided_up(tasks, count()), threads / std::gcd(threads, count())),
                    divided_up(query.size(1), AttentionHead::query_block) * query.size(2) / key.size(2));
  }

  void* start(const at::Tensor& tokens, std::int64_t head) const {
    const std::int64_t offset =
        (head / heads() * tokens.size(1) * heads() + head % heads()) * (tokens.size(2) / heads());
    return static_cast<char*>(tokens.data_ptr()) + offset * tokens.element_size();
  }

  AttentionHead operator[](std::int64_t head) const {
    const std::int64_t sharers = query.size(2) / key.size(2);
    return {.type = precision_of(query.scalar_type()),
            .queries = query.size(1),
            .keys = key.size(1),
            .width = width(),
            .sharers = sharers,
            .query_step = query.size(2),
            .key_step = key.size(2),
            .query = start(query, head),
            .key = start(key, head),
            .value = start(value, head),
            .output = static_cast<float*>(start(output, head)),
            .log_sums = log_sums.data_ptr<float>() + head * sharers * query.size(1),
            .first_keys = first_keys.defined() ? first_keys.const_data_ptr<std::int64_t>() : nullptr};
  }
};

struct BlockedAttention : torch::autograd::Function<BlockedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, std::int64_t heads,
                            const std::vector<std::int64_t>& first_keys) {
    const HeadArrays arrays{query,
                            key,
                            value,
                            at::empty(query.sizes(), at::kFloat),
                            at::empty({query.size(0), heads, query.size(1)}, at::kFloat),
                            first_keys.empty() ? at::Tensor() : at::tensor(first_keys)};
    const std::int64_t shares = arrays.shares(4 * std::int64_t{at::get_num_threads()});
    in_parallel(arrays.count() * shares,
                [&](std::int64_t task) { attend(arrays[task / shares], {task % shares, shares}); });
    // The backward pass subtracts nearly equal terms made from the output, so it needs it unrounded.
    context->save_for_backward({query, key, value, arrays.output, arrays.log_sums, arrays.first_keys});
    return arrays.output.to(query.scalar_type());
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const HeadArrays arrays{saved[0], saved[1], saved[2], saved[3], saved[4], saved[5]};
    const at::Tensor gradient = gradients[0].contiguous();
    // Shared heads are few, so they are cut until the threads get equal work. Each share has sums of its own.
    const std::int64_t shares = arrays[0].sharers == 1 ? 1 : arrays.shares(1);
    const at::ScalarType dtype = arrays.key.scalar_type();
    const at::ScalarType summed = shares == 1 ? dtype : at::kFloat;
    const at::Tensor for_query = at::empty_like(arrays.query);
    const at::Tensor for_keys =
        at::empty({shares, arrays.key.size(0), arrays.key.size(1), arrays.key.size(2)}, summed);
    const at::Tensor for_values = at::empty_like(for_keys);
    in_parallel(arrays.count() * shares, [&](std::int64_t task) {
      const std::int64_t head = task / shares;
      const std::int64_t share = task % shares;
      attention_gradients(arrays[head], {share, shares},
                          {arrays.start(gradient, head), arrays.start(for_query, head), precision_of(summed),
                           arrays.start(for_keys[share], head), arrays.start(for_values[share], head)});
    });
    const auto whole = [&](const at::Tensor& each) { return shares == 1 ? each[0] : each.sum(0).to(dtype); };
    return {for_query, whole(for_keys), whole(for_values), {}, {}};
  }
};

}  // namespace

bool blocked_attention_pays(const at::Tensor& query, std::int64_t heads) {
  const std::int64_t width = query.size(2) / heads;
  return target_of(query.device()).is_cpu() && own_products_pay() && width % AttentionHead::width_unit == 0 &&
         width <= widest_blocked_head;
}

at::Tensor blocked_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, const std::vector<std::int64_t>& first_keys) {
  return BlockedAttention::apply(query.contiguous(), key.contiguous(), value.contiguous(), heads, first_keys);
}

}  // namespace halftune
