#include "adapters/adapter.h"
#include "nn/cpu/processor.h"
#include "nn/layers.h"
#include "nn/noise.h"
#include "nn/ops/cpu_kernels.h"
#include "tests/support/tensors.h"

// At sizes that choose the kernels of full-size models, which the reference tests' small ones never do.
namespace halftune {
namespace {

class TunedLayer : public testing::TestWithParam<Precision> {
 protected:
  using Reference = std::function<at::Tensor(const at::Tensor&, const at::Tensor&, const at::Tensor&)>;

  template <typename Layer>
  void expect_gradients_of(const Layer& layer, const at::Tensor& values, const Reference& reference) const {
    Adapter adapter(at::kCPU);
    for (std::uint64_t seed = 0; const auto& [name, tensor] : weights.given())
      adapter.tune(name, 0.05 * normal_noise(tensor.sizes(), ++seed));
    const at::Tensor& weight = adapter.tuned().at("net.layer.weight");
    const at::Tensor& bias = adapter.tuned().at("net.layer.bias");
    const at::ScalarType dtype = dtype_of(GetParam());
    const at::Tensor input = values.to(dtype).to(at::kFloat).set_requires_grad(true);

    const at::Tensor expected = reference(input, weight, bias);
    const at::Tensor gradient = normal_noise(expected.sizes(), 7).to(dtype);
    expected.backward(gradient.to(at::kFloat));
    const at::Tensor for_input = std::exchange(input.mutable_grad(), {});
    const at::Tensor for_weight = std::exchange(weight.mutable_grad(), {});
    const at::Tensor for_bias = std::exchange(bias.mutable_grad(), {});

    const at::Tensor actual = layer(input, {.adapter = &adapter});
    ASSERT_EQ(actual.scalar_type(), dtype);
    actual.backward(gradient);
    // Activations are rounded once. The gradients of what trains are never rounded.
    const auto rounding_of = [&](const at::Tensor& exact) { return relative_error(exact.to(dtype), exact); };
    EXPECT_LT(relative_error(actual, expected), rounding_of(expected) + 1e-5);
    EXPECT_LT(relative_error(input.grad(), for_input), rounding_of(for_input) + 1e-5);
    EXPECT_LT(relative_error(weight.grad(), for_weight), 1e-5);
    EXPECT_LT(relative_error(bias.grad(), for_bias), 1e-5);
    // Fused optimizers walk a tensor and its gradient side by side.
    EXPECT_TRUE(weight.grad().is_contiguous());
  }

  static at::Tensor feature_map() {
    return normal_noise({2, 160, 30, 33}, 5).contiguous(at::MemoryFormat::ChannelsLast);
  }

  const Weights weights{"net", fetch_shapes(), PrecisionPlan::uniform({"net"}, GetParam(), ""), at::kCPU};
};

TEST_P(TunedLayer, AWideLinearLayerHasLibTorchsGradients) {
  expect_gradients_of(Linear(weights / "layer", 300, 210), normal_noise({2, 333, 300}, 5),
                      [](const auto& input, const auto& weight, const auto& bias) {
                        return at::linear(input, weight, bias);
                      });
}

TEST_P(TunedLayer, AWinogradConvolutionHasLibTorchsGradients) {
  if (!kernels_run()) GTEST_SKIP() << "this CPU has no AVX2";
  const Conv2d layer(weights / "layer", 160, 128, 3);
  ASSERT_TRUE(winograd_pays(feature_map(), weights.given().at("net.layer.weight")));
  expect_gradients_of(layer, feature_map(), [](const auto& input, const auto& weight, const auto& bias) {
    return at::conv2d(input.contiguous(), weight, bias, {1, 1}, at::IntArrayRef{1, 1});
  });
}

TEST_P(TunedLayer, AGroupNormOverManyPixelsHasLibTorchsGradients) {
  expect_gradients_of(GroupNorm(weights / "layer", 32, 160, 1e-5), feature_map(),
                      [](const auto& input, const auto& weight, const auto& bias) {
                        return at::group_norm(input.contiguous(), 32, weight, bias, 1e-5);
                      });
}

INSTANTIATE_TEST_SUITE_P(EachPrecision, TunedLayer,
                         testing::Values(Precision::fp32, Precision::fp16, Precision::bf16));

}  // namespace
}  // namespace halftune
