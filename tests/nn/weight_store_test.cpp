#include <ATen/ATen.h>

#include <numeric>

#include "device/device.h"
#include "nn/layers.h"
#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

class QuantisedLayers : public testing::TestWithParam<Quantisation> {
 protected:
  const PrecisionPlan plan = PrecisionPlan::uniform({"net"}, Precision::fp16, "", GetParam());
  const Weights weights{"net", fetch_random(1), plan, at::kCPU};
  const Weights block = weights.block("stages", 0).weights;
};

TEST_P(QuantisedLayers, TakeTheBytesThatTheirShapesForetell) {
  const auto build = [](const Weights& net) {
    return std::pair(Conv2d(net.block("stages", 1).weights / "ragged", 7, 5, 3),
                     Linear(net / "exit", 64, 64));
  };
  const Weights shapes("net", fetch_shapes(), plan, at::kMeta);
  build(shapes);
  std::int64_t foretold = 0;
  for (const auto& [path, store] : shapes.stores()) foretold += store->stored_bytes();

  const Linear first(block / "first", 8, 8);
  const std::int64_t before = live_host_tensor_bytes();
  const auto layers = build(weights);
  EXPECT_EQ(live_host_tensor_bytes() - before, foretold);
  for (const Weights& net : {shapes, weights}) {
    const Store inside = net.stores().at("net.stages.1.ragged.weight");
    EXPECT_EQ(inside->quantisation(), GetParam());
    EXPECT_EQ(inside->block, "net.stages.1");
    EXPECT_EQ(inside->values().sizes(), at::IntArrayRef({5, 7, 3, 3}));
    EXPECT_GE(inside->unpacking_bytes(at::kCPU), inside->values().nbytes());
    EXPECT_EQ(net.stores().at("net.exit.weight")->quantisation(), Quantisation::none);
  }
}

TEST_P(QuantisedLayers, KeepNoDequantisedWeightForTheBackwardPass) {
  const Linear linear(block / "linear", 256, 256);
  const Conv2d convolution(block / "convolution", 256, 256, 3);
  const at::Tensor input = normal_noise({1, 256}, 1).to(at::kHalf).set_requires_grad(true);
  const std::int64_t before = live_host_tensor_bytes();
  const at::Tensor output = convolution(linear(input, {}).view({1, 256, 1, 1}), {});
  EXPECT_EQ(live_host_tensor_bytes() - before, output.nbytes());
  output.sum().backward();
  EXPECT_GT(input.grad().abs().sum().item<double>(), 0);
}

TEST_P(QuantisedLayers, HaveTheSameCodesWhetherAFileIsDecodedWholeOrAsAStream) {
  const NamedTensors codes = {{"stages.0.weight", (normal_noise({701, 272}, 1) * 20).to(at::kChar)}};
  TensorTable table = stored_view_of(codes);
  StoredTensor& stored = table.begin()->second;
  WeightScale scale{.factors = std::vector<double>(701), .rotation_group = 16};
  std::iota(scale.factors.begin(), scale.factors.end(), 1);
  stored.scale = std::make_shared<const WeightScale>(scale);
  const auto values_from = [&](const TensorTable& tensors) {
    const Weights net("net", fetch_stored("file", tensors),
                      PrecisionPlan::uniform({"net"}, Precision::fp32, "", GetParam()), at::kCPU);
    return net.block("stages", 0).weights.get_weight("weight", {701, 272})->values();
  };
  const NamedTensors whole = {{"stages.0.weight", view_of(stored)}};
  EXPECT_TRUE(values_from(table).equal(values_from(stored_view_of(whole))));
}

INSTANTIATE_TEST_SUITE_P(Each, QuantisedLayers,
                         testing::Values(Quantisation::int8, Quantisation::fp8, Quantisation::nf4));

}  // namespace
}  // namespace halftune
