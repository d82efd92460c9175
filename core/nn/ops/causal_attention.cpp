#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/SDPBackend.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "device/parallel.h"
#include "device/transfer.h"
#include "nn/ops/attention.h"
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

// [key heads, tokens, query heads for each, width] in fp32, so that a key head's queries are one matrix.
at::Tensor by_key_head(const at::Tensor& heads, std::int64_t key_heads) {
  const at::Tensor grouped = heads.unflatten(1, {key_heads, -1}).transpose(0, 1);
  return at::empty(grouped.sizes(), grouped.options().dtype(at::kFloat)).copy_(grouped);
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
        scaled_queries(by_key_head(query, key.size(1)).mul_(scale)),
        keys(by_key_head(key, key.size(1))),
        values(by_key_head(value, key.size(1))),
        // Enough for the threads to get equal shares.
        lanes(std::min(at::get_num_threads() / std::gcd<std::int64_t>(at::get_num_threads(), key.size(1)),
                       (query.size(0) - 1) / queries_per_block + 1)),
        first_keys_(first_visible_keys(reach, query.size(0))),
        future_(at::full({queries_per_block, queries_per_block}, hidden_score, at::kFloat)
                    .triu_(1)
                    .unsqueeze(1)) {}

  // A head's blocks are dealt out to the lanes. Those of one head and lane come in order, on one thread.
  void for_each(const std::function<void(const QueryBlock&, std::int64_t lane)>& visit) const {
    const std::int64_t count = scaled_queries.size(1);
    in_parallel(keys.size(0) * lanes, [&](std::int64_t task) {
      const std::int64_t lane = task % lanes;
      for (std::int64_t begin = lane * queries_per_block; begin < count; begin += lanes * queries_per_block) {
        const std::int64_t end = std::min(begin + queries_per_block, count);
        visit({task / lanes, begin, end, first_keys_[begin], keys.size(1) - count + end}, lane);
      }
    });
  }

  at::Tensor probabilities(const QueryBlock& block) const {
    const std::int64_t count = block.end - block.begin;
    at::Tensor scores = at::mm(block.queries(scaled_queries), block.keys(keys).t());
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
  at::Tensor scaled_queries;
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
    const QueryBlocks wide(query, key, value, reach);
    const at::Tensor output = at::zeros_like(wide.scaled_queries);
    wide.for_each([&](const QueryBlock& block, std::int64_t /*lane*/) {
      block.queries(output).addmm_(wide.probabilities(block), block.keys(wide.values));
    });
    return by_token(output, query.scalar_type());
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list gradients) {
    const torch::autograd::variable_list saved = context->get_saved_variables();
    const QueryBlocks wide(
        saved[0], saved[1], saved[2],
        {context->saved_data["lengths"].toIntVector(), context->saved_data["window"].toInt()});
    const at::Tensor for_output = by_key_head(gradients[0], saved[1].size(1));
    const at::Tensor for_queries = at::zeros_like(wide.scaled_queries);
    const at::Tensor for_keys =
        at::zeros({wide.lanes, wide.keys.numel()}, at::kFloat).unflatten(1, wide.keys.sizes());
    const at::Tensor for_values = at::zeros_like(for_keys);
    wide.for_each([&](const QueryBlock& block, std::int64_t lane) {
      const at::Tensor shares = wide.probabilities(block);
      const at::Tensor incoming = block.queries(for_output);
      const at::Tensor for_scores =
          at::_softmax_backward_data(at::mm(incoming, block.keys(wide.values).t()), shares, 1, at::kFloat);
      block.keys(for_values[lane]).addmm_(shares.t(), incoming);
      block.keys(for_keys[lane]).addmm_(for_scores.t(), block.queries(wide.scaled_queries));
      block.queries(for_queries).addmm_(for_scores, block.keys(wide.keys), 1, wide.scale);
    });
    return {by_token(for_queries, saved[0].scalar_type()),
            by_token(for_keys.sum(0), saved[1].scalar_type()),
            by_token(for_values.sum(0), saved[2].scalar_type()),
            {}};
  }
};

// Both of its passes widen all their operands.
at::Tensor traced_blockwise(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            const AttentionReach& reach) {
  const std::int64_t wide = 2 * wide_bytes(query) + wide_bytes(key) + wide_bytes(value);
  return traced(query.new_empty(query.sizes()), {query, key, value},
                {.saved = {query, key, value},
                 .forward_scratch = wide,
                 .backward_scratch = 2 * wide,
                 .work = product_work(key.size(0) / std::ssize(reach.lengths), query)});
}

// Fused kernels take heads whose width is a multiple of this. Any other would get LibTorch's plain attention,
// which keeps every score.
constexpr std::int64_t head_width_step = 8;

// Only LibTorch knows for which GPUs, types and widths it has one, and a trace cannot ask.
bool has_flash_kernel(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  if (query.is_meta()) return query.element_size() == 2;
  // With the key heads' count throughout, since it would refuse shared keys for other kernels' sake.
  const auto by_head = [&](const at::Tensor& tokens) {
    return tokens.slice(1, 0, key.size(1)).transpose(0, 1).unsqueeze(0);
  };
  return at::_fused_sdp_choice(by_head(query), by_head(key), by_head(value)) ==
         static_cast<std::int64_t>(at::SDPBackend::flash_attention);
}

// One call for all the texts. It knows windows and shared keys, and puts the queries at the end of a text.
at::Tensor flash_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                           const AttentionReach& reach, double scale) {
  const std::int64_t longest = std::ranges::max(reach.lengths);
  if (query.is_meta()) return traced_attention(query, key, value, longest);
  const bool windowed = reach.window > 0 && reach.window < longest;
  const std::optional<std::int64_t> before = windowed ? reach.window - 1 : -1;
  const std::optional<std::int64_t> after = windowed ? 0 : -1;
  const auto attend = [&](const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                          const std::optional<at::Tensor>& starts) {
    return std::get<0>(at::_flash_attention_forward(
        queries, keys, values, starts, starts, std::min(longest, query.size(0)), longest, /*dropout_p=*/0,
        /*is_causal=*/true, /*return_debug_mask=*/false, std::optional(scale), before, after));
  };
  if (reach.lengths.size() == 1)
    return attend(query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0), std::nullopt).squeeze(0);
  const at::Tensor starts = at::zeros({std::ssize(reach.lengths) + 1}, at::kInt);
  std::partial_sum(reach.lengths.begin(), reach.lengths.end(), starts.data_ptr<std::int32_t>() + 1);
  return attend(query, key, value, uploaded(starts, query.device()));
}

at::Tensor fused_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                           std::int64_t window, double scale) {
  const std::int64_t queries = query.size(0);
  const std::int64_t keys = key.size(0);
  std::optional<at::Tensor> mask;
  if ((window > 0 && keys > window) || (queries > 1 && queries < keys)) {
    mask = at::ones({queries, keys}, query.options().dtype(at::kBool)).tril_(keys - queries);
    if (window > 0) mask->triu_(keys - queries + 1 - window);
  }
  if (query.is_meta())
    return traced_attention(query, key, value, keys, mask ? mask->numel() * query.element_size() : 0);
  const auto by_head = [](const at::Tensor& tokens) { return tokens.transpose(0, 1).unsqueeze(0); };
  return at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), mask, 0,
                                          /*is_causal=*/!mask && queries > 1, scale)
      .squeeze(0)
      .transpose(0, 1);
}

// For fp32, and for Turing. The kernel that they get lets no heads share their keys.
at::Tensor attention_text_by_text(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                  const AttentionReach& reach, double scale) {
  const auto of_each_text = [&](const at::Tensor& shared) {
    const std::int64_t copies = query.size(1) / shared.size(1);
    return shared.unsqueeze(2).expand({-1, -1, copies, -1}).flatten(1, 2).split_with_sizes(reach.lengths);
  };
  const std::vector<at::Tensor> keys = of_each_text(key);
  const std::vector<at::Tensor> values = of_each_text(value);
  if (keys.size() == 1) return fused_attention(query, keys[0], values[0], reach.window, scale);
  std::vector<at::Tensor> texts = query.split_with_sizes(reach.lengths);
  for (std::size_t text = 0; text < texts.size(); ++text) {
    texts[text] = fused_attention(texts[text], keys[text], values[text], reach.window, scale);
  }
  return at::cat(texts);
}

}  // namespace

at::Tensor causal_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            const AttentionReach& reach) {
  if (query.is_cpu()) return BlockwiseAttention::apply(query, key, value, reach);
  if (target_of(query.device()).is_cpu()) return traced_blockwise(query, key, value, reach);
  // An override can give the three projections different types.
  const auto dtype = at::promote_types(at::result_type(query, key), value.scalar_type());
  const std::int64_t width = query.size(2);
  const std::int64_t padding = (head_width_step - width % head_width_step) % head_width_step;
  const auto operand = [&](const at::Tensor& heads) {
    return padding == 0 ? heads.to(dtype).contiguous() : at::constant_pad_nd(heads.to(dtype), {0, padding});
  };
  const at::Tensor queries = operand(query);
  const at::Tensor keys = operand(key);
  const at::Tensor values = operand(value);
  // Given several texts of one token each, the flash kernel rearranges what its backward pass needs.
  const bool flash = std::ranges::max(reach.lengths) > 1 && has_flash_kernel(queries, keys, values);
  const at::Tensor output = (flash ? flash_attention : attention_text_by_text)(
      queries, keys, values, reach, 1 / std::sqrt(static_cast<double>(width)));
  return padding == 0 ? output : output.slice(2, 0, width);
}

}  // namespace halftune
