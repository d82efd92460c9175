#include <ATen/ATen.h>

#include "device/host_allocator.h"
#include "nn/layers.h"
#include "nn/noise.h"
#include "nn/storage/weight_bytes.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

class QuantisedLayers : public testing::TestWithParam<Quantisation> {
 protected:
  const PrecisionPlan plan = PrecisionPlan::uniform({"net"}, Precision::fp16, "", GetParam());
  const Weights weights{"net", fetch_random(1), plan, at::kCPU};
};

TEST_P(QuantisedLayers, TakeTheBytesThatThePlanForetells) {
  const Linear first(weights / "layers.0.first", 8, 8);
  const std::int64_t before = live_host_tensor_bytes();
  const Conv2d ragged(weights / "layers.0.ragged", 7, 5, 3);
  const Linear outside(weights / "exit", 64, 64);
  std::int64_t foretold = 0;
  for (const auto& [path, tensor] : weights.given()) {
    if (!is_within(path, "net.layers.0.first")) foretold += stored_bytes(plan, path, tensor.sizes());
  }
  EXPECT_EQ(live_host_tensor_bytes() - before, foretold);
  EXPECT_FALSE(weights.packed().named().contains("net.exit.weight"));
}

TEST_P(QuantisedLayers, KeepNoDequantisedWeightForTheBackwardPass) {
  const Linear linear(weights / "layers.0.linear", 256, 256);
  const Conv2d convolution(weights / "layers.0.convolution", 256, 256, 3);
  const at::Tensor input = normal_noise({1, 256}, 1).to(at::kHalf).set_requires_grad(true);
  const std::int64_t before = live_host_tensor_bytes();
  const at::Tensor output = convolution(linear(input, {}).view({1, 256, 1, 1}), {});
  EXPECT_EQ(live_host_tensor_bytes() - before, output.nbytes());
  output.sum().backward();
  EXPECT_GT(input.grad().abs().sum().item<double>(), 0);
}

INSTANTIATE_TEST_SUITE_P(Each, QuantisedLayers, testing::Values(Quantisation::int8, Quantisation::nf4));

}  // namespace
}  // namespace halftune
