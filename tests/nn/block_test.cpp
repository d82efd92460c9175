#include "nn/block.h"

#include "base/error.h"
#include "device/device.h"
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
