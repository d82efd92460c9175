#include "train/memory_planner.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "adapters/adapter.h"
#include "nn/trace.h"
#include "parts/decoder.h"

namespace halftune {
namespace {

constexpr std::int64_t traced_layers = 16;

// A forecast needs no GPU, only its kind.
RunCosts traced_llama(at::Device device = at::kCUDA) {
  const LanguageConfig config{1000, 2048,
                              std::vector(traced_layers, BlockConfig{AttentionConfig{16, 16, 128}, 4096})};
  Adapter adapter(at::kMeta);
  adapter.add("model.layers.0.self_attn.q_proj", lora_kind(), {{2048, 2048}, 4, 4});
  const auto plan = PrecisionPlan::uniform({"model", "lm_head"}, Precision::fp16, "");
  const PassOutline step = trace(device, TraceMode::training, [&] {
    const Decoder model({"model", fetch_shapes(), plan, at::kMeta},
                        {"lm_head", fetch_shapes(), plan, at::kMeta}, config);
    const at::Tensor ids = at::zeros({2048}, at::kLong);
    const Pass pass{.adapter = &adapter};
    model.losses(model.states({ids, {2048}}, pass), ids, pass);
  });
  return {device, step, training_bytes(adapter.tensors(), OptimizerKind::adamw, false)};
}

TEST(MemoryPlanner, NeedsEveryBlockThatItRecomputes) {
  const RunCosts costs = traced_llama();
  const std::int64_t plain = training_peak(costs, {});
  EXPECT_EQ(fastest_plan(costs, {}, plain), MemoryPlan());

  const std::int64_t aim = plain / 10 * 8;
  const MemoryPlan plan = fastest_plan(costs, {}, aim);
  EXPECT_LE(training_peak(costs, plan), aim);
  EXPECT_TRUE(plan.offloaded.empty());
  ASSERT_FALSE(plan.recomputed.empty());
  for (const std::string& block : plan.recomputed.paths()) {
    std::vector<std::string> fewer = plan.recomputed.paths();
    std::erase(fewer, block);
    EXPECT_GT(training_peak(costs, {BlockSet(fewer)}), aim) << block;
  }
}

TEST(MemoryPlanner, NeverRecomputesTheLastBlock) {
  const MemoryPlan plan = fastest_plan(traced_llama(), {.offload = Switch::off}, 0);
  EXPECT_EQ(plan.recomputed.paths().size(), traced_layers - 1);
  EXPECT_FALSE(plan.recomputed.contains("model.layers.15"));
}

TEST(MemoryPlanner, LeavesResidentBlocksBetweenOffloadedOnes) {
  const RunCosts costs = traced_llama();
  const std::int64_t aim = training_peak(costs, {BlockSet::all()}) - 2 * costs.step.blocks[0].weights;
  const BlockSet offloaded = fastest_plan(costs, {}, aim).offloaded;
  ASSERT_GE(offloaded.paths().size(), 3);
  for (std::int64_t index = 0; index < traced_layers; ++index) {
    if (index == 0 || offloaded.contains(concat("model.layers.", index - 1))) {
      EXPECT_FALSE(offloaded.contains(concat("model.layers.", index))) << index;
    }
  }
}

TEST(MemoryPlanner, ObeysTheSwitches) {
  const RunCosts costs = traced_llama();
  EXPECT_EQ(fastest_plan(costs, {Switch::off, Switch::off}, 0), MemoryPlan());
  EXPECT_EQ(fastest_plan(costs, {Switch::on, Switch::on}, INT64_MAX),
            (MemoryPlan{BlockSet::all(), BlockSet::all()}));
  EXPECT_TRUE(fastest_plan(costs, {.recompute = Switch::off}, 0).recomputed.empty());
  EXPECT_TRUE(fastest_plan(traced_llama(at::kCPU), {.offload = Switch::on}, 0).offloaded.empty());
  EXPECT_FALSE(next_thriftier_plan(costs, {Switch::on, Switch::off}, {BlockSet::all()}));
}

TEST(MemoryPlanner, GoesDownInAFewClearRungs) {
  const RunCosts costs = traced_llama();
  MemoryPlan plan;
  std::vector<bool> offloads;
  while (const auto next = next_thriftier_plan(costs, {}, plan)) {
    ASSERT_LT(training_peak(costs, *next), training_peak(costs, plan) / 10 * 9);
    plan = *next;
    offloads.push_back(!plan.offloaded.empty());
  }
  EXPECT_THAT(offloads, testing::ElementsAre(false, false, true, true));
  EXPECT_EQ(training_peak(costs, plan), training_peak(costs, {BlockSet::all(), BlockSet::all()}));
}

}  // namespace
}  // namespace halftune
