#include <future>

#include "nn/layers.h"
#include "tasks/model_task.h"
#include "tests/train/hungry_run.h"
#include "train/sharding_group.h"

namespace halftune {
namespace {

constexpr std::int64_t sharded_width = 64;
constexpr std::int64_t sharded_blocks = 5;
constexpr std::int64_t sharded_block_bytes = 2 * sharded_width * sharded_width * 4;

struct TwoLayers {
  explicit TwoLayers(const Weights& weights)
      : first(weights / "first", sharded_width, sharded_width, Bias::without),
        second(weights / "second", sharded_width, sharded_width, Bias::without) {}
  at::Tensor operator()(const at::Tensor& input, const Pass& pass,
                        const std::function<void()>& inside) const {
    const at::Tensor hidden = first(input, pass).tanh();
    inside();
    return input + second(hidden, pass);
  }
  Linear first, second;
};

// Knows every block that was gathered through it.
struct CountingExchange final : ShareExchange {
  explicit CountingExchange(ShareExchange& own) : inner(own) {}
  std::int64_t own_rank() const override { return inner.own_rank(); }
  std::int64_t ranks() const override { return inner.ranks(); }
  std::int64_t generation() const override { return inner.generation(); }
  void offer(const std::shared_ptr<const BlockShares>& shares) override {
    share_bytes[shares->name] = shares->own.numel();
    inner.offer(shares);
  }
  std::function<void()> gather(const BlockShares& shares, const at::Tensor& whole) override {
    gathered.emplace_back(whole.storage().getWeakStorageImpl());
    most_held = std::max(most_held, held());
    return inner.gather(shares, whole);
  }
  void scatter_gradients(const BlockShares& shares, const at::Tensor& whole,
                         const std::vector<bool>& reached) override {
    inner.scatter_gradients(shares, whole, reached);
  }
  std::int64_t held() const {
    return std::ranges::count_if(gathered, [](const auto& storage) { return !storage.expired(); });
  }

  ShareExchange& inner;
  std::map<std::string, std::int64_t> share_bytes;
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> gathered;
  std::int64_t most_held = 0;
};

struct ShardedCase {
  bool tuned = false;
  bool recomputed = false;
  std::int64_t failing_rank = -1;
  std::int64_t failing_call = -1;  // counted through all its passes, of both directions
};

// Its entry always trains, and its blocks do if they are tuned.
class ShardedToy final : public ModelTask {
 public:
  ShardedToy(ShardedCase how, ShareExchange* shares)
      : ModelTask({.memory = {how.recomputed ? BlockSet::all() : BlockSet()},
                   .precision = PrecisionPlan::uniform({"toy"}, Precision::fp32, "")},
                  first_adapter(how.tuned, shares)),
        how_(how) {
    if (shares != nullptr) shard_over(*shares);
    reload(plan().precision);
  }
  void prepare(Channel& /*channel*/) override {}
  std::int64_t part_count(std::int64_t step) const override { return step == 2 ? 1 : 2; }
  PartInputs inputs(const PartRequest& request, Channel& /*channel*/) override {
    const at::Tensor row = at::arange(sharded_width, at::kFloat).add(2 * request.step + request.part).cos();
    return {.batches = {{{{"rows", row.expand({2, -1})}}}}, .divisor = at::ones({})};
  }
  void preview(const NamedTensors& /*values*/, std::int64_t /*step*/, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {}
  void export_to(const NamedTensors& /*values*/, const fs::path& /*path*/,
                 std::int64_t /*step*/) const override {}

  std::function<void()> inside = [] {};

 private:
  static Adapter first_adapter(bool tuned, ShareExchange* shares) {
    NamedTensors values = {{"toy.entry.weight", at::eye(sharded_width)}};
    std::vector<std::string> blocks;
    for (std::int64_t index = 0; tuned && index < sharded_blocks; ++index) {
      for (const char* layer : {".first.weight", ".second.weight"})
        values[concat("toy.blocks.", index, layer)] = at::eye(sharded_width).roll(index + 1) / 3;
      blocks.push_back(concat("toy.blocks.", index));
    }
    Adapter adapter(at::kCPU);
    if (shares != nullptr) adapter.shard(shard_tuned(values, blocks, *shares, at::kCPU));
    for (const auto& [name, tensor] : values) adapter.tune(name, tensor);
    return adapter;
  }

  void load(LoadedWeights& loaded) override {
    const Weights weights = loaded.recording([&](const std::string& name) {
      return Weights(name, fetch_random(1), plan().precision, at::kCPU, {},
                     how_.tuned ? nullptr : exchange());
    })("toy");
    entry_.emplace(weights / "entry", sharded_width, sharded_width, Bias::without);
    for (std::int64_t index = 0; index < sharded_blocks; ++index)
      blocks_.emplace_back(weights.block("blocks", index));
  }

  BatchLoss batch_loss(const Batch& batch, const Pass& pass) const override {
    at::Tensor hidden = (*entry_)(batch.tensors.at("rows"), pass);
    for (const Block<TwoLayers>& block : blocks_) {
      hidden = block(hidden, pass, inside);
      hidden.register_hook([this](const at::Tensor& /*gradient*/) { inside(); });
    }
    return {hidden.square().mean(1)};
  }

  ShardedCase how_;
  std::optional<Linear> entry_;
  std::vector<Block<TwoLayers>> blocks_;
};

struct ShardedResult {
  NamedTensors values;
  std::int64_t share_bytes = 0;
  std::int64_t most_held = 0;
  std::int64_t shortages = 0;
  std::int64_t calls = 0;
};

// Each process takes the steps as a follower does, and takes one again if memory ran out.
ShardedResult three_sharded_steps(ShardedCase how, ProcessGroup& processes) {
  use_threads(1);
  ShardingGroup sharding(processes, at::kCPU);
  CountingExchange counting(sharding);
  const bool alone = processes.size() == 1;
  ProcessGroup& group = alone ? processes : sharding;
  ShardedToy task(how, alone ? nullptr : &counting);
  ShardedResult result;
  task.inside = [&] {
    if (result.calls++ == how.failing_call && group.rank() == how.failing_rank) run_out();
  };
  Stepper stepper(task, {.schedule = {Schedule::constant, 0.01, 0, 3}}, group);
  for (Channel channel; stepper.progress().step < 3;) {
    if (!group.leads()) group.next_command();
    try {
      stepper.step(channel);
      EXPECT_TRUE(result.shortages > 0 || counting.held() == 0);
    } catch (const OutOfMemory&) {
      ++result.shortages;
    }
  }
  for (const auto& [name, tensor] : stepper.values(false)) {
    if (group.leads()) result.values[name] = whole_values(tensor).clone();
  }
  group.exchange({});
  for (const auto& [name, bytes] : counting.share_bytes) result.share_bytes += bytes;
  result.most_held = counting.most_held;
  use_threads(0);
  return result;
}

std::array<ShardedResult, 2> in_two_threads(ShardedCase how) {
  ThreadGroup::Link link;
  const auto run = [&](std::int64_t rank) {
    ThreadGroup group(rank, link);
    return three_sharded_steps(how, group);
  };
  auto second = std::async(std::launch::async, run, 1);
  ShardedResult first = run(0);
  return {std::move(first), second.get()};
}

void expect_same_values(const ShardedResult& actual, const ShardedResult& expected) {
  ASSERT_EQ(actual.values.size(), expected.values.size());
  for (const auto& [name, tensor] : expected.values)
    EXPECT_TRUE(actual.values.at(name).equal(tensor)) << name;
}

class Sharding : public testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  ShardedCase how{std::get<0>(GetParam()), std::get<1>(GetParam())};
  ShardedResult alone = three_sharded_steps(how, ProcessGroup::alone());
};

TEST_P(Sharding, EachHoldsItsShareAndTwoBlocks) {
  const auto results = in_two_threads(how);
  expect_same_values(results[0], alone);
  for (const ShardedResult& result : results) {
    EXPECT_EQ(result.share_bytes, sharded_blocks * sharded_block_bytes / 2);
    EXPECT_EQ(result.most_held, 2);
  }
}

TEST_P(Sharding, EitherMayRunOutOfMemoryInAnyBlock) {
  const auto calm = in_two_threads(how);
  for (how.failing_rank = 0; how.failing_rank < 2; ++how.failing_rank) {
    for (how.failing_call = 0; how.failing_call < calm[how.failing_rank].calls; ++how.failing_call) {
      SCOPED_TRACE(concat("rank ", how.failing_rank, ", call ", how.failing_call));
      const auto results = in_two_threads(how);
      expect_same_values(results[0], alone);
      for (const ShardedResult& result : results) {
        EXPECT_EQ(result.shortages, 1);
        EXPECT_LE(result.most_held, 2);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(TunedOrFrozenAndRecomputedOrNot, Sharding,
                         testing::Combine(testing::Bool(), testing::Bool()));

TEST(ShardingGroup, AShareThatCouldNotBeLoadedIsAShortageForWhoeverWantsIt) {
  ThreadGroup::Link link;
  auto unloaded = std::async(std::launch::async, [&] {
    ThreadGroup second(1, link);
    return ShardingGroup(second, at::kCPU).tell({});
  });
  ThreadGroup first(0, link);
  ShardingGroup group(first, at::kCPU);
  ShardedToy task({}, &group);
  Channel channel;
  EXPECT_THROW(task.loss({1, 0}, task.inputs({1, 0}, channel)), OutOfMemory);
  group.tell("still in step");
  EXPECT_EQ(unloaded.get(), "still in step");
}

}  // namespace
}  // namespace halftune
