#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/rounding.h"
#include "device/transfer.h"
#include "nn/fast_path.h"
#include "nn/ops/attention.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/ops/fused_attention.h"
#include "nn/trace.h"

namespace halftune {
namespace {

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
  if (target_of(query.device()).is_cpu()) return blockwise_causal_attention(query, key, value, reach);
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
