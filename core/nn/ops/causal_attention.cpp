#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/rounding.h"
#include "device/parallel.h"
#include "device/transfer.h"
#include "nn/fast_path.h"
#include "nn/ops/attention.h"
#include "nn/ops/fused_attention.h"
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

// One call for all the texts. It knows windows and shared keys, and puts the queries at the end of a text.
at::Tensor flash_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                           const AttentionReach& reach, double scale) {
  const std::int64_t longest = std::ranges::max(reach.lengths);
  if (query.is_meta()) {
    // Its backward pass gives each text this many rows more for its sums.
    constexpr std::int64_t spare_rows = 128;
    const std::int64_t texts = reach.starts.defined() ? reach.starts.size(0) - 1 : 0;
    return traced_attention(query, key, value, longest,
                            {.backward_scratch = texts * spare_rows * (wide_bytes(query) / query.size(0))});
  }
  const bool windowed = reach.window > 0 && reach.window < longest;
  const std::optional<std::int64_t> before = windowed ? reach.window - 1 : -1;
  const std::optional<std::int64_t> after = windowed ? 0 : -1;
  const auto attend = [&](const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                          const std::optional<at::Tensor>& starts) {
    return std::get<0>(at::_flash_attention_forward(
        queries, keys, values, starts, starts, std::min(longest, query.size(0)), longest, /*dropout_p=*/0,
        /*is_causal=*/true, /*return_debug_mask=*/false, std::optional(scale), before, after));
  };
  if (reach.starts.defined()) return attend(query, key, value, reach.starts);
  if (reach.lengths.size() == 1)
    return attend(query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0), std::nullopt).squeeze(0);
  return attend(query, key, value, uploaded(text_starts(reach.lengths), query.device()));
}

// The memory-efficient kernel on all the texts at once, as a batch of one. LibTorch's own backward pass for
// it forgets the window.
struct EfficientTexts : torch::autograd::Function<EfficientTexts> {
  static constexpr std::int64_t causal_mask = 1;

  // The backward pass sums in room for as many tokens as if every text were the longest. So it takes only as
  // many heads at a time as keep that near the queries' size.
  static std::int64_t heads_at_once(const at::Tensor& query, std::int64_t texts, std::int64_t longest) {
    return std::clamp<std::int64_t>(2 * query.size(2) * query.size(1) / (texts * longest), 1, query.size(2));
  }

  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& query,
                            const at::Tensor& key, const at::Tensor& value, const AttentionReach& reach,
                            double scale) {
    const std::int64_t longest = reach.lengths.front();
    const std::int64_t window = reach.window < longest ? reach.window : 0;
    const auto results =
        at::_efficient_attention_forward(query, key, value, {}, reach.starts, reach.starts, longest, longest,
                                         /*dropout_p=*/0, causal_mask, true, scale, {}, window);
    const auto& [output, log_sums, seed, offset, most_queries, most_keys] = results;
    context->save_for_backward({query, key, value, output, log_sums, reach.starts, seed, offset});
    context->saved_data = {{"longest", longest}, {"window", window}, {"scale", scale}};
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list gradients) {
    const torch::autograd::variable_list saved = context->get_saved_variables();
    const at::Tensor& starts = saved[5];
    const std::int64_t longest = context->saved_data["longest"].toInt();
    const std::int64_t count = heads_at_once(saved[0], starts.size(0) - 1, longest);
    std::array<std::vector<at::Tensor>, 3> parts;
    for (std::int64_t first = 0; first < saved[0].size(2); first += count) {
      const auto own = [&](const at::Tensor& all) { return all.slice(2, first, first + count); };
      const auto [for_query, for_key, for_value, for_bias] = at::_efficient_attention_backward(
          own(gradients[0]), own(saved[0]), own(saved[1]), own(saved[2]), {}, own(saved[3]).contiguous(),
          starts, starts, longest, longest, saved[4].slice(1, first, first + count), /*dropout_p=*/0,
          saved[6], saved[7], causal_mask, /*bias_requires_grad=*/false,
          context->saved_data["scale"].toDouble(), {}, context->saved_data["window"].toInt());
      parts[0].push_back(for_query);
      parts[1].push_back(for_key);
      parts[2].push_back(for_value);
    }
    torch::autograd::variable_list results(5);
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const std::vector<at::Tensor> own = std::move(parts[index]);
      results[index] = own.size() == 1 ? own.front() : at::cat(own, 2);
    }
    return results;
  }
};

// For fp32, and for Turing, where the texts' starts are on the device.
at::Tensor efficient_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                               const AttentionReach& reach, double scale) {
  const auto operand = [&](const at::Tensor& heads) {
    return repeated_heads(heads, query.size(1)).unsqueeze(0);
  };
  if (!query.is_meta())
    return EfficientTexts::apply(operand(query), operand(key), operand(value), reach, scale).squeeze(0);
  const std::int64_t longest = reach.lengths.front();
  const std::int64_t log_sums = (reach.starts.size(0) - 1) * query.size(1) * divided_up(longest, 32) * 32;
  return traced_attention(operand(query), operand(key), operand(value), longest,
                          {.kept = 4 * log_sums, .backward_scratch = wide_bytes(query)})
      .squeeze(0);
}

at::Tensor attention_of_one_text(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                 std::int64_t window, double scale) {
  const std::int64_t queries = query.size(0);
  const std::int64_t keys = key.size(0);
  std::optional<at::Tensor> mask;
  if ((window > 0 && keys > window) || (queries > 1 && queries < keys)) {
    mask = at::ones({queries, keys}, query.options().dtype(at::kBool)).tril_(keys - queries);
    if (window > 0) mask->triu_(keys - queries + 1 - window);
  }
  if (query.is_meta())
    return traced_attention(query, key, value, keys,
                            {.kept = mask ? mask->numel() * query.element_size() : 0});
  const auto by_head = [](const at::Tensor& tokens) { return tokens.transpose(0, 1).unsqueeze(0); };
  return at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), mask, 0,
                                          /*is_causal=*/!mask && queries > 1, scale)
      .squeeze(0)
      .transpose(0, 1);
}

// Likewise where the host knows the texts. That kernel lets no heads share their keys.
at::Tensor attention_text_by_text(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                  const AttentionReach& reach, double scale) {
  const auto of_each_text = [&](const at::Tensor& shared) {
    return repeated_heads(shared, query.size(1)).split_with_sizes(reach.lengths);
  };
  const std::vector<at::Tensor> keys = of_each_text(key);
  const std::vector<at::Tensor> values = of_each_text(value);
  if (keys.size() == 1) return attention_of_one_text(query, keys[0], values[0], reach.window, scale);
  std::vector<at::Tensor> texts = query.split_with_sizes(reach.lengths);
  for (std::size_t text = 0; text < texts.size(); ++text) {
    texts[text] = attention_of_one_text(texts[text], keys[text], values[text], reach.window, scale);
  }
  return at::cat(texts);
}

const FastPart packed_texts("texts packed into one shape", [](TrialInputs& trial) {
  const std::vector<std::int64_t> lengths = {1, 139, 21};
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  for (const auto& [dtype, window] : {std::pair(trial.half, 0), {trial.half, 40}, {at::kFloat, 40}}) {
    AttentionReach reach{lengths, window};
    if (takes_text_starts(trial.device))
      reach = {{144}, window, uploaded(text_starts({1, 139, 0, 21, 0}), trial.device)};
    const auto heads = inputs.emplace_back(trial.normal({161, 8, 16}, dtype).requires_grad_())
                           .split_with_sizes({4, 2, 2}, 1);
    outputs.push_back(causal_attention(heads[0], heads[1], heads[2], reach));
  }
  return trial.with_gradients(outputs, inputs);
});

}  // namespace

bool takes_text_starts(at::Device device) { return packed_texts.runs_on(device); }

at::Tensor text_starts(const std::vector<std::int64_t>& lengths) {
  at::Tensor starts = at::zeros({std::ssize(lengths) + 1}, at::kInt);
  std::partial_sum(lengths.begin(), lengths.end(), starts.data_ptr<std::int32_t>() + 1);
  return starts;
}

at::Tensor causal_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            const AttentionReach& reach) {
  if (query.is_cpu()) return BlockwiseAttention::apply(query, key, value, reach);
  if (target_of(query.device()).is_cpu()) return traced_blockwise(query, key, value, reach);
  // An override can give the three projections different types.
  const auto dtype = at::promote_types(at::result_type(query, key), value.scalar_type());
  const std::int64_t width = query.size(2);
  const std::int64_t padding = (head_width_step - width % head_width_step) % head_width_step;
  const auto operand = [&](const at::Tensor& heads) {
    return padding == 0 ? aligned_heads(heads.to(dtype)) : at::constant_pad_nd(heads.to(dtype), {0, padding});
  };
  const at::Tensor queries = operand(query);
  const at::Tensor keys = operand(key);
  const at::Tensor values = operand(value);
  // Given several texts of one token each, the flash kernel rearranges what its backward pass needs.
  const bool flash = std::ranges::max(reach.lengths) > 1 && has_flash_kernel(queries, keys, values);
  const auto otherwise = reach.starts.defined() ? efficient_attention : attention_text_by_text;
  const at::Tensor output = (flash ? flash_attention : otherwise)(queries, keys, values, reach,
                                                                  1 / std::sqrt(static_cast<double>(width)));
  return padding == 0 ? output : output.slice(2, 0, width);
}

}  // namespace halftune
