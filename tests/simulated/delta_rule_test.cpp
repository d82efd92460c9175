// The delta rule's GPU paths against the CPU's kernel, which the reference tests compare with transformers.
#include "nn/ops/delta_rule.h"

#include <torch/csrc/autograd/autograd.h>

#include "nn/fast_path.h"
#include "nn/noise.h"
#include "nn/replayed.h"
#include "tests/simulated/fixture.h"

namespace halftune {
namespace {

class DeltaRule : public SimulatedGpu {
 protected:
  struct Problem {
    DeltaWeights weights;
    at::Tensor rows, gradient;  // the four inputs lie side by side
  };

  static void TearDownTestSuite() { fast.reset(); }

  void SetUp() override {
    SimulatedGpu::SetUp();
    if (!fast) fast.emplace(gpu, true, [](const std::string& warning) { ADD_FAILURE() << warning; });
  }

  static Problem problem(const DeltaNetConfig& config, std::int64_t tokens, at::ScalarType dtype) {
    const std::int64_t heads = config.value_heads;
    const std::int64_t values = heads * config.value_width;
    Problem own{{.config = config, .epsilon = 1e-6}};
    own.weights.taps = normal_noise({config.taps, config.channels()}, 1) / 2;
    own.weights.rates = at::logspace(-3, 1.5, heads);
    own.weights.biases = normal_noise({heads}, 2);
    own.weights.norm = normal_noise({config.value_width}, 3);
    own.rows = normal_noise({tokens, config.channels() + values + 2 * heads}, 4).to(dtype);
    own.gradient = normal_noise({tokens, values}, 5).to(dtype);
    return own;
  }

  static DeltaInputs inputs_of(const at::Tensor& rows, const DeltaNetConfig& config) {
    const std::int64_t heads = config.value_heads;
    return DeltaInputs::of(
        rows.split_with_sizes({config.channels(), heads * config.value_width, heads, heads}, 1));
  }

  static DeltaWeights moved(DeltaWeights weights, at::Device device) {
    for (at::Tensor* tensor : {&weights.taps, &weights.rates, &weights.biases, &weights.norm})
      *tensor = tensor->to(device);
    return weights;
  }

  // The output, and the inputs' gradients.
  static std::vector<at::Tensor> results(const Problem& own, const AttentionReach& texts,
                                         at::TensorOptions options) {
    const DeltaInputs inputs = inputs_of(own.rows.to(options).detach().requires_grad_(), own.weights.config);
    const at::Tensor output = delta_rule(inputs, moved(own.weights, options.device()), texts);
    std::vector<at::Tensor> all = torch::autograd::grad({output}, inputs.all(), {own.gradient.to(options)});
    all.insert(all.begin(), output.detach());
    return all;
  }

  static double tolerance(at::ScalarType dtype) {
    return dtype == at::kFloat ? 1e-5 : dtype == at::kHalf ? 4 * 0x1p-11 : 0x1p-8;
  }

  void expect_agreement(const Problem& own, const std::vector<std::int64_t>& lengths) const {
    const at::ScalarType dtype = own.rows.scalar_type();
    AttentionReach texts{lengths};
    if (lengths.size() > 1) texts = {{own.rows.size(0)}, 0, uploaded(text_starts(lengths), gpu)};
    const auto got = results(own, texts, at::dtype(dtype).device(gpu));
    const auto wanted = results(own, {lengths}, at::kFloat);
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      EXPECT_LT(relative_difference(got[index].cpu().to(at::kFloat), wanted[index]), tolerance(dtype))
          << "result " << index << " in " << dtype;
    }
  }

 private:
  static inline std::optional<FastPath> fast;
};

TEST_F(DeltaRule, PackedTextsAgreeWithTheCpu) {
  expect_agreement(problem({2, 4, 128, 128, 4}, 131, at::kHalf), {0, 1, 2, 29, 0, 70, 3, 26, 0});
  expect_agreement(problem({1, 5, 128, 128, 4}, 37, at::kBFloat16), {35, 2});
  expect_agreement(problem({2, 2, 128, 128, 4}, 64, at::kHalf), {64});
}

TEST_F(DeltaRule, ThePlainPathTakesWhatTheKernelsDoNot) {
  expect_agreement(problem({1, 2, 128, 128, 4}, 70, at::kFloat), {2, 0, 68});
  expect_agreement(problem({2, 6, 16, 24, 3}, 150, at::kHalf), {0, 64, 1, 85, 0});
}

// Small outputs make the norm's gradient a thousand times larger, which fp16 cannot hold under a loss scale.
TEST_F(DeltaRule, GradientsOfAnySizeKeepTheirAccuracy) {
  Problem own = problem({1, 2, 128, 128, 4}, 40, at::kHalf);
  own.weights.taps.slice(1, 256).mul_(0.003);
  own.gradient = own.gradient * 1000;
  expect_agreement(own, {40});
  own = problem({1, 2, 128, 128, 4}, 40, at::kBFloat16);
  own.weights.taps.slice(1, 256).mul_(300);
  const at::TensorOptions options = at::dtype(at::kBFloat16).device(gpu);
  const std::vector<at::Tensor> usual = results(own, {{40}}, options);
  for (const double size : {0x1p-40, 0x1p40}) {
    Problem scaled = own;
    scaled.gradient = own.gradient * size;
    const std::vector<at::Tensor> got = results(scaled, {{40}}, options);
    for (std::size_t index = 1; index < got.size(); ++index)
      EXPECT_LT(relative_difference(got[index].cpu() / size, usual[index].cpu()), 1e-9)
          << index << " at " << size;
  }
}

TEST_F(DeltaRule, ReplayedStepsGiveWhatTheWholeTextDoes) {
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat}) {
    const Problem own = problem({1, 2, 128, 128, 4}, 39, dtype);
    const DeltaWeights weights = moved(own.weights, gpu);
    DeltaNetState state;
    const auto read = [&](at::TensorList rows) {
      return delta_rule(inputs_of(rows[0], weights.config), weights, state);
    };
    std::vector<at::Tensor> outputs = {read(uploaded(own.rows.slice(0, 0, 35), gpu))};
    Replayed step("a test", gpu, read, {state.memory, state.inputs});
    for (const at::Tensor& row : own.rows.slice(0, 35).split(1)) outputs.push_back(step(row).clone());
    const at::Tensor whole = results(own, {{39}}, at::kFloat).front();
    EXPECT_LT(relative_difference(at::cat(outputs).cpu().to(at::kFloat).slice(0, 35), whole.slice(0, 35)),
              tolerance(dtype));
  }
}

TEST_F(DeltaRule, OnlyTheInputsAreKeptAndTheHostNeverWaits) {
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat}) {
    const Problem own = problem({1, 1, 128, 128, 4}, 34, dtype);
    const DeltaWeights weights = moved(own.weights, gpu);
    const DeltaInputs inputs = inputs_of(uploaded(own.rows, gpu).requires_grad_(), weights.config);
    const AttentionReach texts{{34}, 0, uploaded(text_starts({4, 30}), gpu)};
    const std::int64_t before = live();
    at::Tensor output;
    EXPECT_FALSE(waits([&] { output = delta_rule(inputs, weights, texts); }));
    EXPECT_EQ(live() - before, static_cast<std::int64_t>(output.nbytes()));
  }
}

}  // namespace
}  // namespace halftune
