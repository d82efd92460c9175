#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include "app/gpu_check/checks.h"
#include "base/error.h"
#include "device/device.h"
#include "nn/noise.h"
#include "nn/ops/attention.h"
#include "nn/precision.h"

namespace halftune {
namespace {

struct AttentionCase {
  std::string name;
  std::vector<std::int64_t> query_shape;
  std::vector<std::int64_t> key_shape;
  std::int64_t scores = 0;
  std::function<at::Tensor(const at::Tensor&, const at::Tensor&, const at::Tensor&)> attend;
};

struct AttentionResult {
  at::Tensor values;      // the output and the three gradients
  std::int64_t kept = 0;  // bytes, between the two passes
};

AttentionResult run_case(const AttentionCase& one, at::Device device, Precision precision) {
  const auto draw = [&](const auto& shape, std::uint64_t seed) {
    return normal_noise(shape, seed).to(dtype_of(precision)).to(device);
  };
  const at::Tensor query = draw(one.query_shape, 1).set_requires_grad(true);
  const at::Tensor key = draw(one.key_shape, 2).set_requires_grad(true);
  const at::Tensor value = draw(one.key_shape, 3).set_requires_grad(true);
  const std::int64_t before = memory_use(device).allocated;
  const at::Tensor output = one.attend(query, key, value);
  const std::int64_t kept = memory_use(device).allocated - before;
  output.backward(draw(one.query_shape, 4));
  return {at::cat({output.detach().flatten(), query.grad().flatten(), key.grad().flatten(),
                   value.grad().flatten()})
              .cpu(),
          kept};
}

// The widths are those of the image models and their VAE.
std::vector<AttentionCase> image_cases(std::int64_t tokens, const std::vector<std::int64_t>& widths) {
  std::vector<AttentionCase> cases;
  for (const std::int64_t width : widths) {
    const std::int64_t heads = width > 256 ? 1 : 2;
    cases.push_back({concat(width),
                     {1, tokens, heads * width},
                     {1, tokens, heads * width},
                     heads * tokens * tokens,
                     [heads](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
                       return attention_product(query, key, value, heads);
                     }});
  }
  return cases;
}

// Four heads share each key. No fused kernel takes a width of 20 or 100 as it is.
std::vector<AttentionCase> text_cases(std::int64_t tokens, const std::vector<std::int64_t>& widths) {
  const std::vector<std::int64_t> packed = {1, tokens / 8, tokens - tokens / 8 - 1};
  const std::map<std::string, AttentionReach> reaches = {{"", {{tokens}}},
                                                         {" windowed", {{tokens}, tokens / 4}},
                                                         {" packed", {packed}},
                                                         {" packed and windowed", {packed, tokens / 4}}};
  std::vector<AttentionCase> cases;
  for (const std::int64_t width : widths) {
    for (const auto& [name, reach] : reaches) {
      if (width != widths.front() && !name.empty()) continue;
      cases.push_back(
          {concat(width, name),
           {tokens, 8, width},
           {tokens, 2, width},
           8 * tokens * tokens,
           [own = reach](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
             return causal_attention(query, key, value, own);
           }});
    }
  }
  AttentionCase replayed = cases.front();
  replayed.name += " with the texts' starts on the GPU";
  replayed.attend = [=](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
    if (query.is_cpu()) return causal_attention(query, key, value, {packed, tokens / 4});
    const at::Tensor starts = text_starts({packed[0], 0, packed[1], packed[2], 0}).to(query.device());
    return causal_attention(query, key, value, {{tokens}, tokens / 4, starts});
  };
  cases.push_back(std::move(replayed));
  return cases;
}

void check_cases(Findings& findings, const std::string& kind, const std::vector<AttentionCase>& cases) {
  std::map<std::string, at::Tensor> expected;
  const auto check = [&](const Arithmetic& arithmetic, bool as_on_turing) {
    findings.check(concat(kind, ", ", arithmetic.name(), as_on_turing ? " with Turing's kernel" : ""), [&] {
      Errors errors(arithmetic.tolerance());
      for (const AttentionCase& one : cases) {
        if (!expected.contains(one.name))
          expected[one.name] = run_case(one, at::kCPU, Precision::fp32).values;
        at::globalContext().setSDPUseFlash(!as_on_turing);
        const auto restore = c10::make_scope_exit([] { at::globalContext().setSDPUseFlash(true); });
        const auto [values, kept] = run_case(one, findings.device, arithmetic.precision);
        // Scores would take two bytes each at the least.
        if (kept >= 2 * one.scores)
          throw RunError("at width ", one.name, ", it keeps ", readable_bytes(kept));
        errors.add(one.name, values, expected.at(one.name));
      }
      return errors.finding();
    });
  };
  for (const Arithmetic& arithmetic : arithmetics_of(findings.device)) {
    if (!arithmetic.tf32) check(arithmetic, /*as_on_turing=*/false);
  }
  if (findings.device.is_cuda()) check({Precision::fp16}, /*as_on_turing=*/true);
}

}  // namespace

void check_attention(Findings& findings) {
  using Widths = std::vector<std::int64_t>;
  const bool full = findings.takes_full_sizes();
  check_cases(findings, "attention by head width",
              image_cases(full ? 4096 : 512, full ? Widths{40, 64, 80, 160, 512} : Widths{40}));
  check_cases(findings, "causal attention by head width",
              text_cases(full ? 2048 : 512, full ? Widths{128, 64, 100} : Widths{20}));
}

}  // namespace halftune
