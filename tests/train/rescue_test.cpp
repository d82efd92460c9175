#include "train/rescue.h"

#include <ATen/ATen.h>

#include "nn/block.h"
#include "nn/layers.h"
#include "tests/support/tensors.h"
#include "train/trainer.h"

namespace halftune {
namespace {

struct LoudBlock : Linear {
  explicit LoudBlock(const Weights& weights) : Linear(weights / "layer", 1, 1, Bias::without) {}
};

// Four blocks side by side, each of which multiplies by 1000. Block N gets a large input from step 10 * N
// + 5.
struct LoudTask : Task {
  void prepare(Channel& /*channel*/) override {
    reload(PrecisionPlan::uniform({"toy"}, Precision::fp16, ""));
  }
  void reload(const PrecisionPlan& precision) override {
    if (!fits_again) throw std::bad_alloc();
    const auto fetch = [](const std::string&, const Shape& shape, at::TensorOptions options) {
      return at::full(shape, 1000, options);
    };
    const Weights weights("toy", fetch, precision, at::kCPU);
    blocks.clear();
    for (int index = 0; index < 4; ++index) blocks.emplace_back(weights.block("blocks", index));
  }
  Trainables trainables() const override { return Trainables({{"toy.value", value}}); }
  NamedTensors frozen_tensors() const override { return {}; }
  std::int64_t part_count(std::int64_t /*step*/) const override { return 1; }
  PartLoss loss(const PartRequest& request, const PartInputs& /*inputs*/) override {
    at::Tensor sum = at::zeros({});
    for (std::int64_t onset = 5; const auto& block : blocks) {
      const bool loud = request.step >= onset && request.step % loud_every == 0;
      sum = sum +
            block(at::full({1, 1}, loud ? 100.0 : 1.0), Pass{.watch = request.watch}).to(at::kFloat).sum();
      onset += 10;
    }
    return {(value - sum * 1e-3).square()};
  }
  void preview(const NamedTensors& /*values*/, std::int64_t /*step*/, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {}
  void export_to(const NamedTensors& /*values*/, const fs::path& path, std::int64_t /*step*/) const override {
    write_atomically(path, "toy");
  }

  std::vector<Block<LoudBlock>> blocks;
  at::Tensor value = at::zeros({}).set_requires_grad(true);
  std::int64_t loud_every = 1;
  bool fits_again = true;
};

class Rescue : public testing::Test {
 protected:
  FinishedEvent train(std::int64_t steps) {
    task.prepare(channel);
    options.steps = steps;
    return Trainer(task, options, channel).run();
  }

  std::vector<std::string> rescues() {
    std::vector<std::string> all;
    for (const Event& event : channel.take_events()) {
      if (const auto* rescue = std::get_if<RescueEvent>(&event))
        all.push_back(concat(rescue->module, " after ", rescue->step));
    }
    return all;
  }

  ScratchFolder folder;
  LoudTask task;
  Channel channel;
  TrainerOptions options{.step = {.schedule = {.peak = 0.01}, .scaler = {.enabled = true, .scale = 16}},
                         .plan = {.precision = PrecisionPlan::uniform({"toy"}, Precision::fp16, "")},
                         .saving = {.output = {folder.path(), "toy"}}};
};

TEST_F(Rescue, GoesBackSoThatNoStepIsLost) {
  EXPECT_EQ(train(30).status, Outcome::completed);
  EXPECT_THAT(rescues(),
              testing::ElementsAre("toy.blocks.0 after 4", "toy.blocks.1 after 14", "toy.blocks.2 after 24"));
  const Checkpoint last = read_checkpoint(options.saving.output.checkpoint(30));
  EXPECT_EQ(last.progress.updates, 30);
  EXPECT_EQ(last.milestones.rescues.size(), 3);
}

TEST_F(Rescue, AFourthEndsTheRunWithTheCauseAndItsLastGoodStateSaved) {
  EXPECT_THAT([&] { train(50); }, testing::ThrowsMessage<RunError>(
                                      testing::HasSubstr("toy.blocks.3 overflows fp16, after 3 rescues")));
  EXPECT_THAT(options.saving.output.checkpoint_steps(), testing::ElementsAre(34));
  EXPECT_FALSE(fs::exists(options.saving.output.final_export()));
}

TEST_F(Rescue, AnOverflowOnSomeExamplesIsFoundTheThirdTime) {
  task.loud_every = 2;
  train(14);
  EXPECT_THAT(rescues(), testing::ElementsAre("toy.blocks.0 after 9"));
}

TEST_F(Rescue, ARescueThatRunsOutOfMemorySavesTheRun) {
  task.prepare(channel);
  task.fits_again = false;
  options.steps = 9;
  EXPECT_THROW(Trainer(task, options, channel).run(), OutOfMemory);
  EXPECT_THAT(options.saving.output.checkpoint_steps(), testing::ElementsAre(4));
}

TEST(WithFp32, OverridesTheRulesInsideAModule) {
  const auto plan =
      with_fp32(PrecisionPlan::uniform({"toy", "toy.block.layer"}, Precision::fp16, ""), {"toy.block"});
  EXPECT_EQ(plan.storage_of("toy.block.layer"), Precision::fp32);
  EXPECT_EQ(plan.storage_of("toy.other"), Precision::fp16);
}

}  // namespace
}  // namespace halftune
