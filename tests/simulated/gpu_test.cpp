// The simulated GPU itself: what the other tests rely on it to notice. Run with the GPU preloaded.
#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <gmock/gmock.h>

#include "adapters/adapter.h"
#include "device/device.h"
#include "device/transfer.h"
#include "nn/ops/attention.h"
#include "nn/ops/products.h"
#include "tests/simulated/fixture.h"
#include "tests/support/two_streams.h"

namespace halftune {
namespace {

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

TEST_F(SimulatedGpu, KeepsTheLastOffloadedBlockOnlyUntilItsBackwardPass) {
  const TwoStreams resident(Quantisation::none, gpu);
  const TwoStreams net(Quantisation::none, gpu, BlockSet::all());
  const std::int64_t idle = live();
  const auto held_by = [&](const TwoStreams& own, const BlockSet& recomputed) {
    const Tensors outputs = own.forward({own.input(1), own.input(2)}, recomputed, 4);
    return live() - idle;
  };
  for (const BlockSet& recomputed : {BlockSet(), BlockSet::all()}) {
    EXPECT_EQ(held_by(net, recomputed) - held_by(resident, recomputed), 2 * 64 * 64 * 4);
    EXPECT_EQ(live(), idle) << "after a forward pass alone";
    EXPECT_TRUE(net.results(recomputed).back().equal(resident.results(recomputed).back()));
    EXPECT_EQ(live(), idle);
  }
}

// A block of one layer for q, k and v, from a checkpoint that has them fused.
class FusedCheckpoint : public SimulatedGpu {
 protected:
  static constexpr std::int64_t width = 32;
  const std::vector<RowSlice> slices = {{"q", 48}, {"k", 16}, {"v", 16}};
  const NamedTensors fused = {{"qkv.weight", normal_noise({80, width}, 1) / 6},
                              {"qkv.bias", normal_noise({80}, 2)}};
  PrecisionPlan plan = PrecisionPlan::uniform({"net"}, Precision::fp32, "");
  std::map<std::string, AdapterType> adapted = {{"q", AdapterType::lora}, {"v", AdapterType::lora}};
  bool tunes_keys = false;

  // The outputs, and then the gradients of the input and of the adapter.
  template <typename Layer>
  Tensors results(const Layer& layer, at::Device device) const {
    Adapter adapter(device);
    for (std::int64_t rank = 2; const RowSlice& slice : slices) {
      if (!adapted.contains(slice.name)) continue;
      const AdapterKind& kind = adapter_kind(adapted.at(slice.name));
      adapter.add("net.block." + slice.name, kind, {{slice.rows, width}, ++rank, 2, seeded_generator(3), [&] {
                                                      return at::ones({slice.rows, width});
                                                    }});
    }
    if (tunes_keys) adapter.tune("net.block.k.weight", at::ones({16, width}));
    for (std::uint64_t seed = 10; const auto& [name, tensor] : adapter.tensors())
      tensor.detach().copy_(normal_noise(tensor.sizes(), ++seed));
    const at::Tensor input = normal_noise({2, 5, width}, 4).to(device).set_requires_grad(true);
    Tensors all = layer(input, Pass{.adapter = &adapter, .dropout = Dropout(0.25, {7, 8}, device)});
    (all[0].sin().sum() + (all[1] * all[2]).sum()).backward();
    all.push_back(input.grad());
    for (const auto& [name, tensor] : adapter.tensors()) all.push_back(tensor.grad());
    return all;
  }

  Tensors of_separate_layers() const {
    const auto fetch = [&](const std::string& name, const Shape&, at::TensorOptions) {
      const at::Tensor whole = fused.at(name.ends_with("bias") ? "qkv.bias" : "qkv.weight");
      return whole.split_with_sizes({48, 16, 16})[std::string_view("qkv").find(name[6])].clone();
    };
    const Weights block = Weights("net", fetch, plan, at::kCPU).block("block").weights;
    const Linear query(block / "q", width, 48), key(block / "k", width, 16), value(block / "v", width, 16);
    return results(
        [&](const at::Tensor& input, const Pass& pass) {
          return Tensors{query(input, pass), key(input, pass), value(input, pass)};
        },
        at::kCPU);
  }

  // Gives whether one product made the outputs.
  bool matches_separate_layers(at::Device device, const BlockSet& offloaded = {}) const {
    TensorTable table = stored_view_of(fused);
    for (const std::string ending : {".weight", ".bias"})
      split_rows(table, "qkv" + ending, "block.", slices, ending);
    const Weights weights("net", fetch_stored("file", table), plan, device, offloaded);
    const Block<SlicedLinear> layer(weights.block("block"), width, slices);
    const Tensors actual = results(layer, device);
    const Tensors expected = of_separate_layers();
    for (std::size_t index = 0; index < expected.size(); ++index) {
      EXPECT_LT(((actual.at(index).cpu() - expected[index]).norm() / expected[index].norm()).item<double>(),
                1e-5)
          << index;
    }
    EXPECT_EQ(weights.stores().at("net.block.k.weight")->quantisation(), plan.quantisation_of("net.block.k"));
    EXPECT_EQ(weights.given().at("net.block.v.weight").sizes(), at::IntArrayRef({16, width}));
    return actual[0].grad_fn() == actual[2].grad_fn();
  }
};

TEST_F(FusedCheckpoint, IsOneProductInEveryFormWithLorasOnSomeSlices) {
  for (const Quantisation quantisation :
       {Quantisation::none, Quantisation::int8, Quantisation::fp8, Quantisation::nf4}) {
    plan.rules["net"].quantisation = quantisation;
    EXPECT_TRUE(matches_separate_layers(gpu));
    EXPECT_TRUE(matches_separate_layers(gpu, BlockSet::all()));
    EXPECT_FALSE(matches_separate_layers(at::kCPU));
  }
}

TEST_F(FusedCheckpoint, GivesEachSliceItsOwnRowsForOtherAdapters) {
  for (const Quantisation quantisation :
       {Quantisation::none, Quantisation::int8, Quantisation::fp8, Quantisation::nf4}) {
    plan.rules["net"].quantisation = quantisation;
    adapted["v"] = AdapterType::dora;
    EXPECT_FALSE(matches_separate_layers(gpu));
    EXPECT_FALSE(matches_separate_layers(gpu, BlockSet::all()));
  }
}

TEST_F(FusedCheckpoint, FollowsATunedTensorOrARuleForOneSlice) {
  tunes_keys = true;
  EXPECT_FALSE(matches_separate_layers(gpu));
  tunes_keys = false;
  plan.rules["net.block.k"].quantisation = Quantisation::nf4;
  EXPECT_FALSE(matches_separate_layers(gpu));
}

}  // namespace
}  // namespace halftune
