#include "nn/ops/products.h"

#include "device/device.h"
#include "nn/cpu/processor.h"
#include "nn/noise.h"
#include "nn/ops/cpu_kernels.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

TEST(Winograd, MatchesLibTorchAtAwkwardSizesInBothLayouts) {
  if (!kernels_run()) GTEST_SKIP() << "this CPU has no AVX2";
  const at::Tensor weight = normal_noise({288, 160, 3, 3}, 1);
  const at::Tensor bias = normal_noise({288}, 2);
  for (const auto layout : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
    // Several bands, a last slab of half the depth, and sides that are no multiple of a tile.
    const at::Tensor input = normal_noise({2, 160, 70, 61}, 3).contiguous(layout).set_requires_grad(true);
    const at::Tensor gradient = normal_noise({2, 288, 70, 61}, 4);
    ASSERT_TRUE(winograd_pays(input, weight));

    const at::Tensor expected = at::conv2d(input, weight, bias, {1, 1}, at::IntArrayRef{1, 1});
    expected.backward(gradient);
    const at::Tensor expected_gradient = std::exchange(input.mutable_grad(), {});
    const at::Tensor actual = convolution_product(input, weight, bias, {.padding = 1});
    actual.backward(gradient);

    EXPECT_LT(relative_error(actual, expected), 1e-5);
    EXPECT_LT(relative_error(input.grad(), expected_gradient), 1e-5);
  }
}

TEST(Winograd, HalfPrecisionIsRoundedOnceEvenOnAMapSmallerThanATile) {
  if (!kernels_run()) GTEST_SKIP() << "this CPU has no AVX2";
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) {
    const at::Tensor weight = (normal_noise({128, 192, 3, 3}, 1) / 40).to(dtype);
    const at::Tensor input = normal_noise({3, 192, 2, 5}, 2).to(dtype).requires_grad_();
    const at::Tensor gradient = normal_noise({3, 128, 2, 5}, 3).to(dtype);
    const at::Tensor wide = input.detach().to(at::kFloat).requires_grad_();
    const at::Tensor expected = at::conv2d(wide, weight.to(at::kFloat), {}, {1, 1}, at::IntArrayRef{1, 1});
    expected.backward(gradient.to(at::kFloat));
    const at::Tensor actual = convolution_product(input, weight, {}, {.padding = 1});
    actual.backward(gradient);

    EXPECT_LT(relative_error(actual, expected), 1.01 * relative_error(expected.to(dtype), expected));
    EXPECT_LT(relative_error(input.grad(), wide.grad()),
              1.01 * relative_error(wide.grad().to(dtype), wide.grad()));
  }
}

TEST(Products, HalfPrecisionOverflowsOnACpuToo) {
  const at::Tensor large = at::full({1, 8}, 200, at::kHalf);
  EXPECT_TRUE(linear_product(large, large).isinf().all().item<bool>());
  // Partial sums beyond fp16 are harmless, as on tensor cores.
  const at::Tensor cancelling = at::cat({large, -large}, 1);
  EXPECT_EQ(linear_product(cancelling, cancelling.abs()).item<double>(), 0);
}

TEST(Products, AFrozenLayerKeepsNeitherAWidenedWeightNorItsInput) {
  const at::Tensor matrix = normal_noise({256, 256}, 1).to(at::kHalf);
  const at::Tensor filters = normal_noise({64, 64, 3, 3}, 2).to(at::kHalf);
  const at::Tensor tokens = normal_noise({4, 256}, 3).to(at::kHalf).set_requires_grad(true);
  const at::Tensor map = normal_noise({1, 64, 8, 8}, 4).to(at::kHalf).set_requires_grad(true);

  const std::int64_t before = live_host_tensor_bytes();
  const at::Tensor from_tokens = linear_product(tokens + tokens, matrix);
  const at::Tensor from_map = convolution_product(map + map, filters, {}, {.padding = 1});
  EXPECT_EQ(live_host_tensor_bytes() - before, from_tokens.nbytes() + from_map.nbytes());
}

}  // namespace
}  // namespace halftune
