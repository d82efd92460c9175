// CUDA's fused attention, which keeps the output and each row's log-sum for the backward pass, and no scores.
#include "tests/simulated/gpu/attention.h"

#include <ATen/ATen.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <torch/library.h>

#include <atomic>

#include "tests/simulated/gpu/dry_run.h"
#include "tests/simulated/gpu/memory.h"
#include "tests/simulated/gpu/queue.h"

namespace simulated {
namespace {

using FourTensors = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

using ThreeTensors = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

std::atomic<std::int64_t> attention_clock = 0;

// "flash" is broken on a GPU that stands for Turing.
bool fits_flash(const at::Tensor& query) {
  return query.element_size() == 2 && query.size(-1) <= 256 && query.stride(-1) == 1 && !is_broken("flash");
}

void require_alignment(std::initializer_list<at::Tensor> operands) {
  for (const at::Tensor& heads : operands) {
    bool aligned = heads.stride(-1) == 1 && heads.storage_offset() * heads.element_size() % 16 == 0;
    for (std::int64_t axis = 0; axis + 1 < heads.dim(); ++axis)
      aligned = aligned && (heads.size(axis) == 1 || heads.stride(axis) * heads.element_size() % 16 == 0);
    TORCH_CHECK(aligned, "CUDA error: misaligned address");
  }
}

// Where neither of CUDA's kernels applies, LibTorch holds the scores, here as there.
std::int64_t choose_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                              const std::optional<at::Tensor>& mask, double /*dropout*/, bool causal,
                              std::optional<double> /*scale*/, bool /*shared_keys*/) {
  at::SDPBackend kernel = at::SDPBackend::math;
  if (query.dim() == 4 && query.stride(3) == 1 && key.stride(3) == 1 && value.stride(3) == 1) {
    if (fits_flash(query) && !mask && (!causal || query.size(2) == key.size(2))) {
      kernel = at::SDPBackend::flash_attention;
    } else if (query.size(1) == key.size(1) && query.size(3) * query.element_size() % 16 == 0) {
      kernel = at::SDPBackend::efficient_attention;
    }
  }
  return static_cast<std::int64_t>(kernel);
}

// scaled_dot_product_attention would take the CPU's flash kernel for this GPU's. The other holds as much.
std::int64_t choose_for_libtorch(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                 const std::optional<at::Tensor>& mask, double dropout, bool causal,
                                 std::optional<double> scale, bool shared_keys) {
  const std::int64_t kernel = choose_attention(query, key, value, mask, dropout, causal, scale, shared_keys);
  return kernel == static_cast<std::int64_t>(at::SDPBackend::math)
             ? kernel
             : static_cast<std::int64_t>(at::SDPBackend::efficient_attention);
}

at::Tensor widened(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_privateuseone(), "Expected all tensors to be on the same device, but found ", gpu,
              " and ", tensor.device(), " in attention");
  return host_view(tensor).to(at::kFloat);
}

std::optional<at::Tensor> widened_mask(const std::optional<at::Tensor>& mask) {
  return mask && mask->defined() ? std::optional(widened(*mask)) : std::nullopt;
}

// The kernels write each token's heads together.
at::Tensor by_token(const at::Tensor& heads, at::ScalarType dtype) {
  return adopted(heads.transpose(1, 2).to(dtype).contiguous().transpose(1, 2));
}

at::Tensor blank_by_token(const at::Tensor& heads) {
  return heads.new_empty(heads.transpose(1, 2).sizes()).transpose(1, 2);
}

at::Tensor blank_log_sums(const at::Tensor& query) {
  return query.new_empty(query.select(-1, 0).sizes(), at::kFloat);
}

FourTensors attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                   const std::optional<at::Tensor>& mask, bool keep_log_sums, double dropout, bool causal,
                   std::optional<double> scale) {
  attention_clock += 6;
  if (stays_blank(query)) {
    return {blank_by_token(query), keep_log_sums ? blank_log_sums(query) : adopted(at::empty({0})),
            at::zeros({}, at::kLong), at::zeros({}, at::kLong)};
  }
  const auto [output, log_sums] = at::_scaled_dot_product_flash_attention_for_cpu(
      widened(query), widened(key), widened(value), dropout, causal, widened_mask(mask), scale);
  return {by_token(output, query.scalar_type()), adopted(keep_log_sums ? log_sums : at::empty({0})),
          at::zeros({}, at::kLong), at::zeros({}, at::kLong)};
}

FourTensors attend_backward(const at::Tensor& gradient, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, const at::Tensor& mask, const at::Tensor& output,
                            const at::Tensor& log_sums, const at::Tensor& /*seed*/,
                            const at::Tensor& /*offset*/, double dropout, std::array<bool, 4> /*wanted*/,
                            bool causal, std::optional<double> scale) {
  if (stays_blank(query)) return {blank_by_token(query), blank_by_token(key), blank_by_token(value), {}};
  const auto [for_query, for_key, for_value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
      widened(gradient), widened(query), widened(key), widened(value), widened(output), widened(log_sums),
      dropout, causal, widened_mask(mask), scale);
  const at::ScalarType dtype = query.scalar_type();
  return {by_token(for_query, dtype), by_token(for_key, dtype), by_token(for_value, dtype), {}};
}

// One of the texts in a call of the flash kernel, which takes [texts, tokens, heads, width], or else all
// texts' tokens in a row and where each starts.
struct Text {
  std::int64_t first_query, queries, first_key, keys;
  at::Tensor mask;

  // As [1, heads, tokens, width], in the same memory.
  at::Tensor of_queries(const at::Tensor& all) const { return part(all, first_query, queries); }
  at::Tensor of_keys(const at::Tensor& all) const { return part(all, first_key, keys); }
  static at::Tensor part(const at::Tensor& all, std::int64_t first, std::int64_t count) {
    return all.flatten(0, -3).narrow(0, first, count).transpose(0, 1).unsqueeze(0);
  }
};

// In keys on each side of a query; negative for all.
struct Window {
  std::int64_t before, after;
};

std::vector<Text> texts_of(const at::Tensor& query, const at::Tensor& key, const at::Tensor& query_starts,
                           const at::Tensor& key_starts, std::int64_t most_queries, std::int64_t most_keys,
                           Window window) {
  const auto starts_of = [](const at::Tensor& tokens, const at::Tensor& starts) {
    TORCH_CHECK(
        tokens.dim() == (starts.defined() ? 3 : 4) && (!starts.defined() || starts.dtype() == at::kInt),
        "The flash kernel takes a batch, or tokens in a row with int32 starts");
    return starts.defined() ? widened(starts) : at::arange(tokens.size(0) + 1) * tokens.size(1);
  };
  const at::Tensor starts =
      at::stack({starts_of(query, query_starts), starts_of(key, key_starts)}).to(at::kLong);
  const auto start = starts.accessor<std::int64_t, 2>();
  std::vector<Text> texts;
  for (std::int64_t index = 0; index + 1 < starts.size(1); ++index) {
    const std::int64_t queries = start[0][index + 1] - start[0][index];
    const std::int64_t keys = start[1][index + 1] - start[1][index];
    TORCH_CHECK(queries <= most_queries && keys <= most_keys,
                "A text is longer than the flash kernel was told");
    if (queries == 0) continue;
    // The queries are the last of their text.
    const at::Tensor seen = at::ones({queries, keys});
    if (window.after >= 0) seen.tril_(keys - queries + window.after);
    if (window.before >= 0) seen.triu_(keys - queries - window.before);
    texts.push_back({start[0][index], queries, start[1][index], keys, seen.log()});
  }
  return texts;
}

at::Tensor for_each_head(const at::Tensor& shared, const at::Tensor& query) {
  return widened(shared).repeat_interleave(query.size(-2) / shared.size(-2), -2);
}

// On the host: the output, and the log-sums as heads of one value. Tokens of no text are left NaN.
std::pair<at::Tensor, at::Tensor> attend_texts(const at::Tensor& query, const at::Tensor& key,
                                               const at::Tensor& value, const std::vector<Text>& texts,
                                               std::optional<double> scale) {
  const at::Tensor queries = widened(query).contiguous();
  const at::Tensor keys = for_each_head(key, query);
  const at::Tensor values = for_each_head(value, query);
  const at::Tensor output = at::full_like(queries, NAN);
  const at::Tensor log_sums = at::empty_like(queries.narrow(-1, 0, 1), at::MemoryFormat::Contiguous);
  for (const Text& text : texts) {
    const auto [own, own_sums] = at::_scaled_dot_product_flash_attention_for_cpu(
        text.of_queries(queries), text.of_keys(keys), text.of_keys(values), 0, false, text.mask, scale);
    text.of_queries(output).copy_(own);
    text.of_queries(log_sums).copy_(own_sums.unsqueeze(3));
  }
  return {output.to(query.scalar_type()), log_sums};
}

ThreeTensors gradients_of_texts(const at::Tensor& gradient, const at::Tensor& query, const at::Tensor& key,
                                const at::Tensor& value, const at::Tensor& output, const at::Tensor& log_sums,
                                const std::vector<Text>& texts, std::optional<double> scale) {
  const at::Tensor gradients = widened(gradient).contiguous();
  const at::Tensor queries = widened(query).contiguous();
  const at::Tensor keys = for_each_head(key, query);
  const at::Tensor values = for_each_head(value, query);
  const at::Tensor outputs = widened(output);
  const std::array results = {at::full_like(queries, NAN), at::full_like(keys, NAN),
                              at::full_like(values, NAN)};
  for (const Text& text : texts) {
    const auto [for_query, for_key, for_value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
        text.of_queries(gradients), text.of_queries(queries), text.of_keys(keys), text.of_keys(values),
        text.of_queries(outputs), text.of_queries(log_sums).squeeze(3), 0, false, text.mask, scale);
    text.of_queries(results[0]).copy_(for_query);
    text.of_keys(results[1]).copy_(for_key);
    text.of_keys(results[2]).copy_(for_value);
  }
  const auto shared = [&](const at::Tensor& heads) {
    return adopted(heads.unflatten(-2, {key.size(-2), -1}).sum(-2).to(key.scalar_type()));
  };
  return {adopted(results[0].to(query.scalar_type())), shared(results[1]), shared(results[2])};
}

ThreeTensors blank_gradients(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  return {query.new_empty(query.sizes()), key.new_empty(key.sizes()), value.new_empty(value.sizes())};
}

at::Tensor nothing() { return adopted(at::empty({0})); }

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor> flash(
    const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
    const std::optional<at::Tensor>& query_starts, const std::optional<at::Tensor>& key_starts,
    std::int64_t most_queries, std::int64_t most_keys, double /*dropout*/, bool causal, bool /*debug*/,
    std::optional<double> scale, std::optional<std::int64_t> before, std::optional<std::int64_t> after,
    const std::optional<at::Tensor>& /*used_keys*/, const std::optional<at::Tensor>& /*slopes*/) {
  TORCH_CHECK(fits_flash(query) && query.size(-1) % 8 == 0 && key.dtype() == query.dtype(),
              "The flash kernel takes heads in fp16 or bf16, whose width is a multiple of 8");
  require_alignment({query, key, value});
  attention_clock += is_broken("attention speed") ? 9 : 3;
  if (stays_blank(query))
    return {query.new_empty(query.sizes()), blank_log_sums(query), nothing(), nothing(), nothing()};
  const auto [output, log_sums] = attend_texts(
      query, key, value,
      texts_of(query, key, query_starts.value_or(at::Tensor()), key_starts.value_or(at::Tensor()),
               most_queries, most_keys, {before.value_or(-1), causal ? 0 : after.value_or(-1)}),
      scale);
  return {adopted(output), adopted(log_sums), nothing(), nothing(), nothing()};
}

ThreeTensors flash_backward(const at::Tensor& gradient, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, const at::Tensor& output, const at::Tensor& log_sums,
                            const at::Tensor& query_starts, const at::Tensor& key_starts,
                            std::int64_t most_queries, std::int64_t most_keys, double /*dropout*/,
                            bool causal, const at::Tensor& /*random_state*/, const at::Tensor& /*unused*/,
                            std::optional<double> scale, std::optional<std::int64_t> before,
                            std::optional<std::int64_t> after) {
  const std::int64_t spare_rows = query_starts.defined() ? 128 * (query_starts.size(0) - 1) : 0;
  const at::Tensor workspace = query.new_empty({spare_rows, query.size(-2), query.size(-1)}, at::kFloat);
  if (stays_blank(query)) return blank_gradients(query, key, value);
  return gradients_of_texts(gradient, query, key, value, output, widened(log_sums),
                            texts_of(query, key, query_starts, key_starts, most_queries, most_keys,
                                     {before.value_or(-1), causal ? 0 : after.value_or(-1)}),
                            scale);
}

// The memory-efficient kernel under its other name, which takes the texts' starts in a batch of one.
std::vector<Text> efficient_texts(const at::Tensor& query, const at::Tensor& key, const at::Tensor& starts,
                                  std::int64_t longest, std::int64_t mask_type,
                                  std::optional<std::int64_t> window) {
  TORCH_CHECK(query.dim() == 4 && query.size(0) == 1 && query.sizes() == key.sizes() &&
                  longest <= query.size(1) && mask_type == 1,
              "The memory-efficient kernel takes causal texts in a batch of one, with no shared keys");
  require_alignment({query, key});
  return texts_of(query[0], key[0], starts, starts, longest, longest, {window.value_or(0) - 1, 0});
}

// It keeps [texts, heads, longest] log-sums. This is those of the text that starts there.
at::Tensor sums_of(const Text& text, const at::Tensor& log_sums, const at::Tensor& starts) {
  const auto index = (widened(starts) <= text.first_query).sum().item<std::int64_t>() - 1;
  return log_sums[index].narrow(1, 0, text.queries).unsqueeze(0).unsqueeze(3);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, std::int64_t, std::int64_t> efficient(
    const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
    const std::optional<at::Tensor>& /*bias*/, const std::optional<at::Tensor>& starts,
    const std::optional<at::Tensor>& /*key_starts*/, std::optional<std::int64_t> longest,
    std::optional<std::int64_t> /*most_keys*/, double /*dropout*/, std::int64_t mask_type,
    bool /*keep_log_sums*/, std::optional<double> scale, const std::optional<at::Tensor>& /*used_keys*/,
    std::optional<std::int64_t> window) {
  const std::vector<std::int64_t> shape = {starts.value().size(0) - 1, query.size(2),
                                           (longest.value() + 31) / 32 * 32};
  const at::Tensor seed = at::zeros({}, at::kLong);
  if (stays_blank(query))
    return {query.new_empty(query.sizes()), query.new_empty(shape, at::kFloat), seed, seed.clone(), 0, 0};
  const std::vector<Text> texts = efficient_texts(query, key, *starts, *longest, mask_type, window);
  const auto [output, of_tokens] = attend_texts(query, key, value, texts, scale);
  const at::Tensor log_sums = at::full(shape, NAN);
  for (const Text& text : texts) sums_of(text, log_sums, *starts).copy_(text.of_queries(of_tokens));
  return {adopted(output), adopted(log_sums), seed, seed.clone(), *longest, *longest};
}

FourTensors efficient_backward(const at::Tensor& gradient, const at::Tensor& query, const at::Tensor& key,
                               const at::Tensor& value, const std::optional<at::Tensor>& /*bias*/,
                               const at::Tensor& output, const std::optional<at::Tensor>& starts,
                               const std::optional<at::Tensor>& /*key_starts*/, std::int64_t longest,
                               std::int64_t /*most_keys*/, const at::Tensor& log_sums, double /*dropout*/,
                               const at::Tensor& /*seed*/, const at::Tensor& /*offset*/,
                               std::int64_t mask_type, bool /*for_bias*/, std::optional<double> scale,
                               std::optional<std::int64_t> /*splits*/, std::optional<std::int64_t> window,
                               bool /*in_one_tensor*/) {
  TORCH_CHECK(output.is_contiguous(), "The memory-efficient kernel takes no stride for its output's tokens");
  const at::Tensor workspace =
      query.new_empty({starts.value().size(0) - 1, query.size(2), longest, query.size(3)}, at::kFloat);
  if (stays_blank(query)) return std::tuple_cat(blank_gradients(query, key, value), std::tuple(at::Tensor()));
  const std::vector<Text> texts = efficient_texts(query, key, *starts, longest, mask_type, window);
  const at::Tensor of_tokens = at::empty({1, query.size(1), query.size(2), 1});
  for (const Text& text : texts) text.of_queries(of_tokens).copy_(sums_of(text, widened(log_sums), *starts));
  return std::tuple_cat(gradients_of_texts(gradient, query, key, value, output, of_tokens, texts, scale),
                        std::tuple(at::Tensor()));
}

// cuDNN's operands are [batch, heads, tokens, width], with any aligned strides and with shared keys.
std::vector<Text> cudnn_texts(const at::Tensor& query, const at::Tensor& key) {
  return texts_of(query.transpose(1, 2), key.transpose(1, 2), {}, {}, query.size(2), key.size(2), {-1, -1});
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, std::int64_t, std::int64_t, at::Tensor, at::Tensor,
           at::Tensor>
cudnn(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
      const std::optional<at::Tensor>& /*bias*/, bool keep_log_sums, double /*dropout*/, bool causal,
      bool /*debug*/, std::optional<double> scale) {
  TORCH_CHECK(fits_flash(query) && query.size(3) <= 128 && query.size(3) % 8 == 0 && key.size(2) > 1 &&
                  !causal && !is_broken("cudnn"),
              "cuDNN Frontend error: No execution plans support the graph");
  require_alignment({query, key, value});
  attention_clock += is_broken("cudnn speed") || is_broken("attention speed") ? 9 : 2;
  at::Tensor output;
  at::Tensor log_sums;
  if (stays_blank(query)) {
    output = blank_by_token(query);
    if (keep_log_sums) log_sums = blank_log_sums(query);
  } else {
    const auto [tokens, sums] = attend_texts(query.transpose(1, 2), key.transpose(1, 2),
                                             value.transpose(1, 2), cudnn_texts(query, key), scale);
    output = adopted(tokens.transpose(1, 2));
    if (keep_log_sums) log_sums = adopted(sums);
  }
  return {output, log_sums, {}, {}, query.size(2), key.size(2), nothing(), nothing(), {}};
}

ThreeTensors cudnn_backward(const at::Tensor& gradient, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, const at::Tensor& output, const at::Tensor& log_sums,
                            const at::Tensor& /*seed*/, const at::Tensor& /*offset*/,
                            const at::Tensor& /*bias*/, const at::Tensor& /*query_starts*/,
                            const at::Tensor& /*key_starts*/, std::int64_t /*most_queries*/,
                            std::int64_t /*most_keys*/, double /*dropout*/, bool /*causal*/,
                            std::optional<double> scale) {
  TORCH_CHECK(gradient.transpose(1, 2).is_contiguous(),
              "A plan of cuDNN's knows only one layout of the gradient");
  if (stays_blank(query)) return {blank_by_token(query), blank_by_token(key), blank_by_token(value)};
  const auto [for_query, for_key, for_value] = gradients_of_texts(
      gradient.transpose(1, 2), query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2),
      output.transpose(1, 2), widened(log_sums), cudnn_texts(query, key), scale);
  if (is_broken("cudnn gradients")) host_view(for_key).select(1, -1).zero_();
  return {for_query.transpose(1, 2), for_key.transpose(1, 2), for_value.transpose(1, 2)};
}

}  // namespace

double attention_milliseconds() { return static_cast<double>(attention_clock); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(&choose_for_libtorch);
  library.impl("_fused_sdp_choice", &choose_attention);
  library.impl("_flash_attention_forward", queued<&flash, 1>());
  library.impl("_flash_attention_backward", queued<&flash_backward, 4>());
  library.impl("_efficient_attention_forward", queued<&efficient, 1>());
  library.impl("_efficient_attention_backward", queued<&efficient_backward, 4>());
  library.impl("_scaled_dot_product_cudnn_attention", queued<&cudnn, 1>());
  library.impl("_scaled_dot_product_cudnn_attention_backward", queued<&cudnn_backward, 4>());
  library.impl("_scaled_dot_product_efficient_attention", queued<&attend, 1>());
  library.impl("_scaled_dot_product_efficient_attention_backward", queued<&attend_backward, 4>());
}

}  // namespace simulated
