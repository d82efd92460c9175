// The simulated GPU itself: what the other tests rely on it to notice. Run with the GPU preloaded.
#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <gmock/gmock.h>

#include "device/device.h"
#include "device/transfer.h"
#include "nn/ops/attention.h"
#include "nn/ops/products.h"
#include "tests/support/two_streams.h"

namespace halftune {
namespace {

class SimulatedGpu : public testing::Test {
 protected:
  void SetUp() override {
    start_tensor_runtime();
    ASSERT_EQ(at::getAccelerator(), at::kPrivateUse1) << "simulated-gpu.so is not preloaded";
    gpu = choose_device("auto");
  }

  at::Tensor on_gpu(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat) const {
    return uploaded(at::randn(shape).to(dtype), gpu);
  }

  // An event on this GPU stays pending until the host has waited.
  bool waits(const std::function<void()>& work) const {
    c10::Event event(gpu.type());
    event.record(at::accelerator::getCurrentStream(0));
    work();
    return event.query();
  }

  std::int64_t live() const { return memory_use(gpu).allocated; }

  at::Device gpu = at::kCPU;
};

auto refuses(const char* words) { return testing::ThrowsMessage<c10::Error>(testing::HasSubstr(words)); }

TEST_F(SimulatedGpu, CatchesATensorLeftOnTheHost) {
  const at::Tensor rows = on_gpu({4, 8});
  const at::Tensor left_behind = at::ones({4, 8});
  const at::Tensor indices = at::arange(2);
  const auto mixed = refuses("on the same device");
  EXPECT_THAT([&] { rows + left_behind; }, mixed);
  EXPECT_THAT([&] { left_behind.add_(rows); }, mixed);
  EXPECT_THAT([&] { at::cat({rows, left_behind}); }, mixed);
  EXPECT_THAT([&] { at::stack({rows.sum(), left_behind.sum()}); }, mixed);
  EXPECT_THAT([&] { rows.index_select(0, indices); }, mixed);
  EXPECT_THAT([&] { left_behind.index({indices.to(gpu)}); }, testing::Throws<c10::Error>());
  EXPECT_THAT([&] { linear_product(rows, left_behind); }, mixed);
  EXPECT_THAT([&] { convolution_product(on_gpu({1, 2, 4, 4}), at::ones({2, 2, 3, 3}), {}, {}); }, mixed);

  EXPECT_TRUE((rows * at::full({}, 2.0F)).equal(rows + rows));
  EXPECT_TRUE(rows.index({indices}).equal(rows.slice(0, 0, 2)));
}

TEST_F(SimulatedGpu, FaultsIfTheHostReadsItsMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(std::exit(static_cast<int>(*on_gpu({1}).const_data_ptr<float>() * 0)), "");
}

TEST_F(SimulatedGpu, RefusesOperandsOfTwoDtypes) {
  EXPECT_THAT([&] { on_gpu({2, 2}, at::kHalf).mm(on_gpu({2, 2})); }, refuses("Expected Half"));
  EXPECT_THAT([&] { at::layer_norm(on_gpu({2, 2}, at::kHalf), {2}, on_gpu({2})); }, refuses("Expected Half"));
}

TEST_F(SimulatedGpu, CountsTheWaitsThatCudaHas) {
  const at::Tensor values = on_gpu({4, 4});
  const at::Tensor host = at::ones({4, 4});
  const auto send = [&](const at::Tensor& from, bool non_blocking) { values.copy_(from, non_blocking); };
  EXPECT_TRUE(waits([&] { values.sum().item<float>(); }));
  EXPECT_TRUE(waits([&] { values.cpu(); }));
  EXPECT_TRUE(waits([&] { values.nonzero(); }));
  EXPECT_TRUE(waits([&] { values.index({values > 0}); }));
  EXPECT_TRUE(waits([&] { values.index({at::arange(2)}); }));
  EXPECT_TRUE(waits([&] { values.equal(values); }));
  EXPECT_TRUE(waits([&] { at::accelerator::synchronizeDevice(0); }));
  EXPECT_TRUE(waits([&] { send(host, true); }));
  EXPECT_TRUE(waits([&] { send(host.pin_memory(), false); }));
  EXPECT_TRUE(waits([&] { send(host.pin_memory().t(), true); }));

  EXPECT_FALSE(waits([&] { send(host.pin_memory(), true); }));
  EXPECT_FALSE(waits([&] { uploaded(host.t(), gpu); }));
  EXPECT_FALSE(waits([&] { uploaded(host.slice(1, 0, 2), gpu); }));
  EXPECT_FALSE(waits([&] { values.mm(values).softmax(0).index({at::arange(2, gpu)}); }));
}

TEST_F(SimulatedGpu, AReadbackWaitsOnlyIfNothingElseHas) {
  const at::Tensor values = on_gpu({3});
  Readback readback({3}, at::kFloat, gpu);
  EXPECT_FALSE(waits([&] { readback.request(values); }));
  EXPECT_TRUE(waits([&] { readback.values(); }));
  readback.request(2 * values);
  const at::Tensor expected = 2 * values.cpu();
  EXPECT_FALSE(waits([&] { EXPECT_TRUE(readback.values().equal(expected)); }));
}

TEST_F(SimulatedGpu, HoldsResultsButNoWidenedOperandsOrScores) {
  const at::Tensor tokens = on_gpu({1, 512, 64}, at::kHalf).requires_grad_();
  const auto bytes = static_cast<std::int64_t>(tokens.nbytes());
  const std::int64_t before = live();
  release_spare_memory(gpu);
  at::accelerator::resetPeakStats(0);
  EXPECT_EQ(tokens.detach().bmm(tokens.detach().slice(1, 0, 64)).scalar_type(), at::kHalf);
  EXPECT_EQ(memory_use(gpu).peak - before, bytes);
  EXPECT_EQ(live(), before);

  const at::Tensor attended = attention_product(tokens, tokens, tokens, /*heads=*/2, /*causal=*/false);
  const std::int64_t log_sums = std::int64_t{2} * 512 * 4;
  EXPECT_EQ(live() - before, bytes + log_sums);
}

TEST_F(SimulatedGpu, LaysOutMapsAsCudaDoes) {
  const at::Tensor map = on_gpu({2, 8, 4, 4}, at::kHalf).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor convolved = at::conv2d(map, on_gpu({8, 8, 3, 3}, at::kHalf), {}, 1, 1);
  EXPECT_EQ(at::silu(convolved).strides(), map.strides());
  EXPECT_TRUE(at::group_norm(convolved, 2).is_contiguous());
}

TEST_F(SimulatedGpu, RunsOutAtItsCapacity) {
  const std::int64_t before = live();
  const at::Tensor held = on_gpu({128});
  EXPECT_THROW(at::empty({memory_use(gpu).total}, at::dtype(at::kByte).device(gpu)), c10::OutOfMemoryError);
  EXPECT_EQ(live() - before, 512);
}

TEST_F(SimulatedGpu, OffloadsDeclaredBlocksAndKeepsNoneAfterAPass) {
  for (const Quantisation quantisation : {Quantisation::none, Quantisation::nf4}) {
    // The last block never runs.
    const Tensors expected = TwoStreams(quantisation, gpu).results({}, 3);
    const TwoStreams net(quantisation, gpu, BlockSet::all());
    const Store store = net.weights.stores().at("net.duets.1.image.weight");
    EXPECT_TRUE(store->offloaded());
    const std::int64_t idle = live();
    for (const BlockSet& recomputed : {BlockSet(), BlockSet::all()}) {
      const Tensors results = net.results(recomputed, 3);
      for (std::size_t index = 0; index < results.size(); ++index)
        EXPECT_TRUE(results[index].equal(expected[index]));
      EXPECT_EQ(live(), idle);
    }
    net.forward({net.input(1), net.input(2)}, {}, 3);
    EXPECT_EQ(live(), idle) << "after a forward pass alone";
    EXPECT_THROW(net.forward({net.input(1), on_gpu({3, 5})}, {}, 3), c10::Error);
    EXPECT_EQ(live(), idle) << "after a failure";
    store->values();
    EXPECT_EQ(live(), idle) << "after a use outside a pass";
  }
}

}  // namespace
}  // namespace halftune
