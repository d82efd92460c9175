// Running out of memory inside an update, when some tensors may have changed already.
#include <c10/core/CPUAllocator.h>

#include "tests/train/hungry_run.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// While it lives, tensors on the CPU come through a gate.
class GatedAllocator final : public c10::Allocator {
 public:
  explicit GatedAllocator(std::function<bool(std::int64_t)> admits) : admits_(std::move(admits)) {
    c10::SetCPUAllocator(this, 1);
  }
  ~GatedAllocator() override { c10::SetCPUAllocator(usual_, 1); }
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes > 0 && !admits_(static_cast<std::int64_t>(bytes))) throw std::bad_alloc();
    return usual_->allocate(bytes);
  }
  c10::DeleterFnPtr raw_deleter() const override { return usual_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  c10::Allocator* usual_ = c10::GetCPUAllocator();
  std::function<bool(std::int64_t)> admits_;
};

// The toy's passes take little, so the update is where memory is shortest.
TEST(Recovery, NoLimitLeavesAnUpdateHalfDone) {
  for (const OptimizerKind kind :
       {OptimizerKind::adamw, OptimizerKind::adamw8bit, OptimizerKind::adafactor, OptimizerKind::prodigy}) {
    SCOPED_TRACE(name_of(kind));
    HungryRun untroubled;
    untroubled.options.step.optimizer.kind = kind;
    untroubled.options.checkpoint_every = 2;
    untroubled.train();
    std::set<std::int64_t> ends;
    for (std::int64_t room = 0; !ends.contains(4) && room < 1 << 20; room += 12000) {
      std::int64_t limit = INT64_MAX;
      const GatedAllocator gate(
          [&](std::int64_t bytes) { return live_host_tensor_bytes() + bytes <= limit; });
      HungryRun run;
      run.options.step.optimizer.kind = kind;
      run.task.on_place = [&](const std::string& place) {
        if (place == "inputs 3.0" && limit == INT64_MAX)
          limit = live_host_tensor_bytes() - total_bytes(run.task.weights) + room;
      };
      try {
        run.train();
      } catch (const RunError& error) {
        ASSERT_THAT(error.what(), HasSubstr(" is saved"));
      }
      const std::int64_t end = run.channel.last_step();
      ASSERT_EQ(run.state(end), untroubled.state(end)) << room;
      ends.insert(end);
    }
    EXPECT_THAT(ends, ElementsAre(2, 4));
  }
}

TEST(Recovery, WhicheverAllocationOfAStepFailsNothingIsLost) {
  for (const OptimizerKind kind :
       {OptimizerKind::adamw, OptimizerKind::adamw8bit, OptimizerKind::adafactor, OptimizerKind::prodigy}) {
    SCOPED_TRACE(name_of(kind));
    HungryRun untroubled;
    untroubled.options.step.optimizer.kind = kind;
    untroubled.train();
    for (std::int64_t doomed = 1, count = 1; doomed <= count; ++doomed) {
      bool counting = false;
      count = 0;
      const GatedAllocator gate([&](std::int64_t /*bytes*/) { return !counting || ++count != doomed; });
      HungryRun run;
      run.options.step.optimizer.kind = kind;
      run.task.on_place = [&](const std::string& place) {
        if (place == "backward 3.1" || place == "inputs 4.0") counting = place == "backward 3.1";
      };
      ASSERT_NO_THROW(run.train()) << doomed;
      ASSERT_EQ(run.state(4), untroubled.state(4)) << doomed;
    }
  }
}

// Adafactor's third update finds no memory once it has changed one tensor, until `relieved` says otherwise.
void train_starved(HungryRun& run, const std::function<bool()>& relieved) {
  run.options.step.optimizer.kind = OptimizerKind::adafactor;
  const auto* watched = run.task.weights.begin()->second.const_data_ptr<float>();
  std::optional<float> before;
  run.task.on_place = [&](const std::string& place) {
    if (place == "inputs 3.0") before = *watched;
  };
  bool over = false;
  const GatedAllocator gate([&](std::int64_t /*bytes*/) {
    if (!before || *watched == *before) return true;
    return over = over || relieved();
  });
  run.train();
}

TEST(Recovery, AnUpdateThatLosesItsRoomTakesTheModelsOrWaits) {
  HungryRun untroubled;
  train_starved(untroubled, [] { return true; });

  HungryRun offloading;
  train_starved(offloading, [&] { return !offloading.task.memory.offloaded.empty(); });
  EXPECT_THAT(offloading.all<PauseEvent>(), testing::IsEmpty());
  EXPECT_EQ(offloading.state(4), untroubled.state(4));

  HungryRun waiting;
  waiting.options.recovery = {};
  train_starved(waiting, [&] { return !waiting.all<PauseEvent>().empty(); });
  EXPECT_THAT(waiting.all<PauseEvent>(),
              ElementsAre(testing::Field(&PauseEvent::problem, HasSubstr("step 3's update")),
                          testing::Field(&PauseEvent::paused, false)));
  EXPECT_EQ(waiting.state(4), untroubled.state(4));
}

TEST(Recovery, AHalfDoneUpdateIsNeverSaved) {
  HungryRun run;
  run.options.recovery = {};
  const auto stop = [&] {
    run.channel.send(Command::stop);
    return false;
  };
  EXPECT_THAT([&] { train_starved(run, stop); }, ThrowsMessage<RunError>(HasSubstr("step 3's update")));
  EXPECT_THAT(run.options.saving.output.checkpoint_steps(), testing::IsEmpty());
}

TEST(Recovery, AGroupFinishesAnUpdateThatRanOutInAFollower) {
  std::array<HungryRun, 4> runs{HungryRun(), HungryRun(), HungryRun(), HungryRun()};
  for (HungryRun& run : runs) {
    run.options.step.optimizer.kind = OptimizerKind::adafactor;
    // So that the follower owns two tensors, and runs out between them.
    run.task.weights["toy.3.weight"] = at::eye(80).set_requires_grad(true);
  }
  train_together(runs[0], runs[1]);

  static thread_local std::optional<float> before;
  const auto* watched = runs[3].task.weights.at("toy.1.weight").const_data_ptr<float>();
  runs[3].task.on_place = [&](const std::string& place) {
    if (place == "inputs 3.1") before = *watched;
  };
  bool refused = false;
  const GatedAllocator gate(
      [&](std::int64_t /*bytes*/) { return !before || *watched == *before || std::exchange(refused, true); });
  train_together(runs[2], runs[3]);
  EXPECT_TRUE(refused);
  EXPECT_EQ(runs[2].state(4), runs[0].state(4));
}

}  // namespace
}  // namespace halftune
