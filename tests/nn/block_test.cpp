#include "nn/block.h"

#include "base/error.h"
#include "device/device.h"
#include "nn/remakeable.h"
#include "nn/trace.h"
#include "tests/support/tensors.h"
#include "tests/support/two_streams.h"

namespace halftune {
namespace {

TEST(Blocks, OfSeveralOutputsGiveTheSameGradientsWhenRecomputed) {
  const TwoStreams net(Quantisation::int8, at::kCPU);
  EXPECT_EQ(net.weights.stores().at("net.duets.2.text.weight")->quantisation(), Quantisation::int8);
  const Tensors kept = net.results({});
  for (const BlockSet& recomputed : {BlockSet::all(), BlockSet({"net.duets.0", "net.duets.2"})}) {
    const Tensors again = net.results(recomputed);
    for (std::size_t index = 0; index < kept.size(); ++index)
      EXPECT_TRUE(again[index].equal(kept[index])) << index;
  }
}

TEST(Blocks, KeepOnlyTheirInputsWhenRecomputed) {
  const TwoStreams net(Quantisation::none, at::kCPU);
  const Tensors inputs = {net.input(1), net.input(2)};
  const std::int64_t before = live_host_tensor_bytes();
  const Tensors outputs = net.forward(inputs, BlockSet::all(), 4);
  EXPECT_EQ(live_host_tensor_bytes() - before, (2 * 4 + 1) * inputs[0].nbytes());
}

// Each step saves its input, of which two are made again. A third is saved by nothing, and a fourth comes
// out.
Tensors through_cheap_steps(const at::Tensor& input, bool remakes) {
  const auto cheaply = [remakes](const at::Tensor& source) {
    const auto make = [](at::TensorList sources) { return sources[0].sin(); };
    return remakes ? remakeable({source}, make) : make({source});
  };
  const auto block = [&](at::TensorList inputs) -> Tensors {
    const at::Tensor last = cheaply(cheaply(cheaply(inputs[0] + inputs[0])).t());
    const at::Tensor other = cheaply(inputs[0]);
    return {last + 1, other};
  };
  return run_block({"block"}, block, {input}, {});
}

TEST(Blocks, KeepNoTensorThatTheyCanMakeAgain) {
  Tensors gradients;
  for (const bool remakes : {false, true}) {
    const at::Tensor input = normal_noise({8, 16}, 1).requires_grad_();
    const std::int64_t kept = (remakes ? 1 : 3) * std::int64_t{8} * 16 * 4;
    const std::int64_t before = live_host_tensor_bytes();
    const Tensors outputs = through_cheap_steps(input, remakes);
    EXPECT_EQ(live_host_tensor_bytes() - before, kept + 2 * input.nbytes());
    (outputs[0].t() * outputs[1]).sum().backward();
    gradients.push_back(input.grad());

    const at::Tensor blank = at::empty_like(input, at::device(at::kMeta)).requires_grad_();
    const auto run = [&] { through_cheap_steps(blank, remakes); };
    EXPECT_EQ(block_costs(trace(at::kCPU, TraceMode::training, run)).front().freed, kept);
  }
  EXPECT_TRUE(gradients[0].equal(gradients[1]));
}

TEST(Blocks, MustBeDeclaredWhereMemoryIsToBeSaved) {
  const auto build = [](Quantisation quantisation, const BlockSet& offloaded) {
    const Weights weights("net", fetch_random(1),
                          PrecisionPlan::uniform({"net"}, Precision::fp16, "", quantisation), at::kCPU,
                          offloaded);
    const Linear first(weights / "layers.0", 8, 8);
    const Linear second(weights / "layers.1", 8, 8);
    return weights.stores().size();
  };
  const auto refuses = testing::ThrowsMessage<RunError>(testing::HasSubstr("net declares no blocks"));
  EXPECT_EQ(build(Quantisation::none, BlockSet({"other.layers.0"})), 4);
  EXPECT_THAT([&] { build(Quantisation::nf4, {}); }, refuses);
  EXPECT_THAT([&] { build(Quantisation::none, BlockSet::all()); }, refuses);
}

}  // namespace
}  // namespace halftune
