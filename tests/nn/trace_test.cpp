#include "nn/trace.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <torch/csrc/autograd/custom_function.h>

#include "adapters/adapter.h"
#include "base/error.h"
#include "nn/block.h"
#include "nn/layers.h"

namespace halftune {
namespace {

// Of a blank_map().
constexpr std::int64_t map_bytes = std::int64_t{4} * 64 * 64;

at::Tensor blank_map() { return at::empty({64, 64}, at::kMeta); }

std::int64_t inference_peak(const std::function<void()>& run) {
  return peak_bytes(trace(at::kCUDA, TraceMode::inference, run), {}, {});
}

// What a block keeps for its backward pass, of the tensors that it makes from one that needs a gradient.
std::int64_t bytes_saved_by(const std::function<at::Tensor(const at::Tensor&)>& block) {
  const at::Tensor trainable = blank_map().set_requires_grad(true);
  const PassOutline outline = trace(at::kCUDA, TraceMode::training, [&] {
    const TracedBlock scope("block");
    block(trainable + 1);
  });
  return block_costs(outline).front().freed;
}

TEST(Trace, CountsATensorUntilItsLastViewGoes) {
  EXPECT_EQ(inference_peak([] { blank_map().t().unsqueeze(0).chunk(2, 1)[0].add_(1); }), map_bytes);
  EXPECT_EQ(inference_peak([] { blank_map().t().contiguous(); }), 2 * map_bytes);
  const auto after_keeping = [](bool row) {
    return inference_peak([&] {
      const at::Tensor kept = row ? blank_map()[0] : at::Tensor();
      at::cat({blank_map(), blank_map()}).to(at::kHalf);
    });
  };
  EXPECT_EQ(after_keeping(false), 5 * map_bytes);
  EXPECT_EQ(after_keeping(true), 6 * map_bytes);
}

TEST(Trace, GivesTheShapesThatLibTorchLacks) {
  const auto results = [](at::Device device) {
    const at::Tensor rows = at::ones({3, 1}, at::dtype(at::kHalf).device(device));
    const at::Tensor columns = at::ones({4}, device);
    const at::Tensor index = at::zeros({5}, at::dtype(at::kLong).device(device));
    return Tensors{rows.abs(),
                   rows.nan_to_num(),
                   rows.relu(),
                   rows.flip(0),
                   rows.roll(1, 0),
                   rows.logical_not(),
                   rows.logical_and(columns),
                   rows.logical_or(columns),
                   at::polar(columns, columns),
                   at::complex(columns, columns),
                   rows.index_select(-1, index),
                   rows.take(index),
                   at::where(columns > 0, rows, rows)};
  };
  const Tensors real = results(at::kCPU);
  for (std::size_t index = 0; const at::Tensor& result : results(at::kMeta)) {
    EXPECT_EQ(result.sizes(), real[index].sizes()) << index;
    EXPECT_EQ(result.scalar_type(), real[index].scalar_type()) << index;
    ++index;
  }
}

TEST(Trace, FindsWhatAutogradSaves) {
  EXPECT_EQ(bytes_saved_by([](const at::Tensor& map) { return (map + map) * 2; }), 0);
  EXPECT_EQ(bytes_saved_by([](const at::Tensor& map) { return at::silu(map); }), map_bytes);
  EXPECT_EQ(bytes_saved_by([](const at::Tensor& map) { return map.to(at::kHalf).sigmoid(); }), map_bytes / 2);
  EXPECT_EQ(bytes_saved_by([](const at::Tensor& map) { return map * (map + 1); }), 2 * map_bytes);
  // Only the other factor is needed for the gradient of the one.
  EXPECT_EQ(bytes_saved_by([](const at::Tensor& map) { return map * blank_map().to(at::kHalf); }),
            map_bytes / 2);
  // A copy of what is overwritten.
  EXPECT_EQ(bytes_saved_by([](const at::Tensor& map) { return (map + 1).mul_(map); }), 2 * map_bytes);
}

TEST(Trace, KeepsOnlyTheInputsOfRecomputedWork) {
  const auto silus = [](at::TensorList maps) { return Tensors{at::silu(at::silu(at::silu(maps[0])))}; };
  EXPECT_EQ(bytes_saved_by([&](const at::Tensor& map) { return silus({map})[0]; }), 3 * map_bytes);
  EXPECT_EQ(bytes_saved_by([&](const at::Tensor& map) { return recomputed(silus, {map})[0]; }), map_bytes);

  // Run again, it also holds its output. It gives gradients to trainables that are none of its inputs.
  const at::Tensor trainable = blank_map().set_requires_grad(true);
  const auto work = [&](at::TensorList) { return silus({trainable}); };
  const PassOutline plain = trace(at::kCUDA, TraceMode::training, [&] { work({}); });
  const PassOutline again = trace(at::kCUDA, TraceMode::training, [&] { recomputed(work, {}); });
  EXPECT_EQ(peak_bytes(again, {}, {}), peak_bytes(plain, {}, {}) + map_bytes);
  EXPECT_EQ(again.operations.back().trainables, map_bytes);
}

struct UnstatedDoubling : torch::autograd::Function<UnstatedDoubling> {
  static at::Tensor forward(torch::autograd::AutogradContext* /*context*/, const at::Tensor& input) {
    return input * 2;
  }
  static Tensors backward(torch::autograd::AutogradContext* /*context*/, Tensors gradients) {
    return {gradients[0] * 2};
  }
};

TEST(Trace, RefusesWhatItCannotAccountFor) {
  const auto names = [](const char* text) {
    return testing::ThrowsMessage<RunError>(testing::HasSubstr(text));
  };
  EXPECT_THAT([] { inference_peak([] { blank_map().nonzero(); }); }, names("aten::nonzero"));
  EXPECT_THAT([] { bytes_saved_by([](const at::Tensor& map) { return UnstatedDoubling::apply(map) + 1; }); },
              names("UnstatedDoubling"));
  const auto reads_values = [](at::TensorList maps) { return Tensors{maps[0].cpu()}; };
  EXPECT_THAT(
      [&] { bytes_saved_by([&](const at::Tensor& map) { return recomputed(reads_values, {map})[0]; }); },
      names("aten::_to_copy"));
  // The failed traces have left nothing behind.
  EXPECT_TRUE(target_of(at::kMeta).is_meta());
  EXPECT_EQ(at::ones({2}).nonzero().numel(), 2);
}

TEST(Trace, CountsLoadedWeightsButNotThoseThatAreTuned) {
  Adapter adapter(at::kMeta);
  adapter.tune("model.tuned.weight", blank_map());
  const auto plan = PrecisionPlan::uniform({"model"}, Precision::fp16, "", Quantisation::int8);
  const PassOutline outline = trace(at::kCUDA, TraceMode::training, [&] {
    const Weights weights("model", fetch_shapes(), plan, at::kMeta);
    const Linear idle(weights / "idle", 64, 64, Bias::without);
    const Linear tuned(weights / "tuned", 64, 64, Bias::without);
    const Block<Linear> quantised(weights.block("quantised"), 64, 512, Bias::without);
    const Pass pass{.adapter = &adapter};
    quantised(tuned(blank_map(), pass), pass);
  });
  // A byte for each value, and a scale for each row.
  constexpr std::int64_t quantised_bytes = std::int64_t{512} * (64 + 4);
  ASSERT_EQ(outline.blocks.size(), 1);
  EXPECT_EQ(outline.blocks[0].weights, quantised_bytes);
  EXPECT_EQ(outline.weights, quantised_bytes + map_bytes / 2);
}

TEST(Trace, FetchesABlockEachTimeThatItRuns) {
  const auto plan = PrecisionPlan::uniform({"model"}, Precision::fp32, "");
  const PassOutline outline = trace(at::kCUDA, TraceMode::inference, [&] {
    const Weights weights("model", fetch_shapes(), plan, at::kMeta);
    const Block<Linear> first(weights.block("first"), 64, 64, Bias::without);
    const Block<Linear> second(weights.block("second"), 64, 64, Bias::without);
    second(first(blank_map(), Pass()), Pass());
    second(first(at::empty({640, 64}, at::kMeta), Pass()), Pass());
  });
  const BlockSet both = BlockSet::all();
  EXPECT_EQ(resident_weights(outline, both), 0);
  EXPECT_EQ(peak_bytes(outline, {}, both) - peak_bytes(outline, {}, {}), 2 * map_bytes);
}

}  // namespace
}  // namespace halftune
