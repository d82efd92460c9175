#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "device/parallel.h"
#include "nn/cpu/processor.h"
#include "nn/ops/attention.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/ops/fused_attention.h"
#include "nn/ops/products.h"
#include "nn/trace.h"

namespace halftune {
namespace {

// Small enough that few scores beyond the diagonal are computed, and large enough for a fast product.
constexpr std::int64_t queries_per_block = 64;
constexpr float hidden_score = -std::numeric_limits<float>::infinity();

// For each of the last `queries` tokens.
std::vector<std::int64_t> first_visible_keys(const AttentionReach& reach, std::int64_t queries) {
  std::vector<std::int64_t> first;
  for (const std::int64_t length : reach.lengths) {
    const std::int64_t start = std::ssize(first);
    for (std::int64_t place = 0; place < length; ++place) {
      first.push_back(start + (reach.window > 0 ? std::max<std::int64_t>(0, place + 1 - reach.window) : 0));
    }
  }
  first.erase(first.begin(), first.end() - queries);
  return first;
}

// Scores are fp32 either way, and are rounded to bf16 only to be multiplied, as in a GPU's kernels.
at::ScalarType multiplied_type(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  constexpr std::int64_t narrowest = 64;  // below which a head's time goes on its scores
  const bool in_pairs = std::ranges::all_of(std::array{&query, &key, &value}, [](const at::Tensor* operand) {
    return operand->scalar_type() == at::kBFloat16 && operand->size(2) >= narrowest;
  });
  return in_pairs && paired_products_run() ? at::kBFloat16 : at::kFloat;
}

// [key heads, tokens, query heads for each, width], so that a key head's queries are one matrix.
at::Tensor by_key_head(const at::Tensor& heads, std::int64_t key_heads, at::ScalarType dtype) {
  const at::Tensor grouped = heads.unflatten(1, {key_heads, -1}).transpose(0, 1);
  return at::empty(grouped.sizes(), grouped.options().dtype(dtype)).copy_(grouped);
}

at::Tensor by_token(const at::Tensor& grouped, at::ScalarType dtype) {
  const at::Tensor tokens = grouped.transpose(0, 1);
  return at::empty(tokens.sizes(), tokens.options().dtype(dtype)).copy_(tokens).flatten(1, 2);
}

// Some tokens' queries for one key head, and the keys that any of them sees.
struct QueryBlock {
  std::int64_t head = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t first_key = 0;
  std::int64_t end_key = 0;

  at::Tensor queries(const at::Tensor& all) const { return all[head].slice(0, begin, end).flatten(0, 1); }
  at::Tensor keys(const at::Tensor& all) const { return all[head].slice(0, first_key, end_key).squeeze(1); }
};

// LibTorch's CPU kernel knows neither windows nor packed texts, and at a few hundred tokens it computes every
// score, masked or not. This takes a block of queries at a time, with only the keys that they can see.
class QueryBlocks {
 public:
  QueryBlocks(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
              const AttentionReach& reach)
      : scale(1 / std::sqrt(static_cast<double>(query.size(2)))),
        dtype(multiplied_type(query, key, value)),
        queries(by_key_head(query, key.size(1), dtype)),
        keys(by_key_head(key, key.size(1), dtype)),
        values(by_key_head(value, key.size(1), dtype)),
        // Enough for the threads to get equal shares.
        lanes(std::min(at::get_num_threads() / std::gcd<std::int64_t>(at::get_num_threads(), key.size(1)),
                       (query.size(0) - 1) / queries_per_block + 1)),
        first_keys_(first_visible_keys(reach, query.size(0))),
        future_(at::full({queries_per_block, queries_per_block}, hidden_score, at::kFloat)
                    .triu_(1)
                    .unsqueeze(1)) {}

  // A head's blocks are dealt out to the lanes. Those of one head and lane come in order, on one thread.
  void for_each(const std::function<void(const QueryBlock&, std::int64_t lane)>& visit) const {
    const std::int64_t count = queries.size(1);
    in_parallel(keys.size(0) * lanes, [&](std::int64_t task) {
      const at::NoGradGuard no_grad;
      const std::int64_t lane = task % lanes;
      for (std::int64_t begin = lane * queries_per_block; begin < count; begin += lanes * queries_per_block) {
        const std::int64_t end = std::min(begin + queries_per_block, count);
        visit({task / lanes, begin, end, first_keys_[begin], keys.size(1) - count + end}, lane);
      }
    });
  }

  at::Tensor probabilities(const QueryBlock& block) const {
    const std::int64_t count = block.end - block.begin;
    at::Tensor scores = fp32_product(block.queries(queries), block.keys(keys).t()).mul_(scale);
    const at::Tensor by_query = scores.unflatten(0, {count, -1});
    by_query.slice(2, -count).add_(future_.slice(0, 0, count).slice(2, 0, count));
    if (const std::int64_t past = first_keys_[block.end - 1] - block.first_key; past > 0) {
      const at::Tensor first = at::tensor(at::IntArrayRef(first_keys_).slice(block.begin, count));
      by_query.slice(2, 0, past)
          .masked_fill_(at::arange(block.first_key, block.first_key + past) < first.view({-1, 1, 1}),
                        hidden_score);
    }
    return at::_softmax_out(scores, scores, 1, /*half_to_float=*/false);
  }

  double scale;
  at::ScalarType dtype;
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  std::int64_t lanes;

 private:
  std::vector<std::int64_t> first_keys_;
  at::Tensor future_;
};

struct BlockwiseAttention : torch::autograd::Function<BlockwiseAttention> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& query,
                            const at::Tensor& key, const at::Tensor& value, const AttentionReach& reach) {
    context->save_for_backward({query, key, value});
    context->saved_data["lengths"] = reach.lengths;
    context->saved_data["window"] = reach.window;
    const QueryBlocks all(query, key, value, reach);
    const at::Tensor output = at::empty_like(all.queries);
    all.for_each([&](const QueryBlock& block, std::int64_t /*lane*/) {
      block.queries(output).copy_(
          summed_products({{all.probabilities(block).to(all.dtype), block.keys(all.values)}}, {}, all.dtype));
    });
    return by_token(output, query.scalar_type());
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list gradients) {
    const torch::autograd::variable_list saved = context->get_saved_variables();
    const QueryBlocks all(
        saved[0], saved[1], saved[2],
        {context->saved_data["lengths"].toIntVector(), context->saved_data["window"].toInt()});
    const at::Tensor for_output = by_key_head(gradients[0], saved[1].size(1), all.dtype);
    const at::Tensor for_queries = at::empty_like(all.queries);
    // Transposed, so that the large operand of their products is the right one, which may lie either way.
    const at::Tensor for_keys =
        at::zeros({all.lanes, all.keys.size(0), all.keys.size(3), all.keys.size(1)}, at::kFloat);
    const at::Tensor for_values = at::zeros_like(for_keys);
    all.for_each([&](const QueryBlock& block, std::int64_t lane) {
      const auto own = [&](const at::Tensor& sums) {
        return sums[lane][block.head].slice(1, block.first_key, block.end_key);
      };
      const at::Tensor shares = all.probabilities(block);
      const at::Tensor incoming = block.queries(for_output);
      const at::Tensor for_scores =
          at::_softmax_backward_data(fp32_product(incoming, block.keys(all.values).t()), shares, 1,
                                     at::kFloat)
              .to(all.dtype);
      own(for_values).add_(fp32_product(incoming.t(), shares.to(all.dtype)));
      own(for_keys).add_(fp32_product(block.queries(all.queries).t(), for_scores), all.scale);
      block.queries(for_queries).copy_(fp32_product(for_scores, block.keys(all.keys)).mul_(all.scale));
    });
    const auto summed = [](const at::Tensor& sums, const at::Tensor& like) {
      const at::Tensor whole = (sums.size(0) == 1 ? sums[0] : sums.sum(0)).flatten(0, 1);
      return whole.to(like.scalar_type()).t().contiguous().view(like.sizes());
    };
    return {by_token(for_queries, saved[0].scalar_type()),
            summed(for_keys, saved[1]),
            summed(for_values, saved[2]),
            {}};
  }
};

}  // namespace

at::Tensor blockwise_causal_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                      const AttentionReach& reach) {
  const auto as_batch = [&](const at::Tensor& heads) { return heads.flatten(1).unsqueeze(0); };
  const bool one_type =
      key.scalar_type() == query.scalar_type() && value.scalar_type() == query.scalar_type();
  if (one_type && multiplied_type(query, key, value) == at::kFloat &&
      blocked_attention_pays(as_batch(query), query.size(1))) {
    if (query.is_meta())
      return traced_attention(query, key, value, key.size(0) / std::ssize(reach.lengths) / 2);
    return blocked_attention(as_batch(query), as_batch(key), as_batch(value), query.size(1),
                             first_visible_keys(reach, query.size(0)))
        .view(query.sizes());
  }
  if (!query.is_meta()) return BlockwiseAttention::apply(query, key, value, reach);
  // Both passes copy all their operands, and sum in fp32.
  const std::int64_t wide = 2 * wide_bytes(query) + wide_bytes(key) + wide_bytes(value);
  return traced(query.new_empty(query.sizes()), {query, key, value},
                {.saved = {query, key, value},
                 .forward_scratch = wide,
                 .backward_scratch = 2 * wide,
                 .work = product_work(key.size(0) / std::ssize(reach.lengths), query)});
}

}  // namespace halftune
