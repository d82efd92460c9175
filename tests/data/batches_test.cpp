#include "data/batches.h"

#include <numeric>
#include <set>

#include "data/images/geometry.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using Groups = std::vector<std::int64_t>;

const Groups uneven = {7, 7, 7, 7, 7, 7, 7, 7, 7, 3, 3, 3, 3, 3, 3, 9, 9, 9, 1, 5, 5, 3, 7};

std::vector<Draw> draws_of(const BatchPlan& plan, std::int64_t first, std::int64_t steps = 1) {
  std::vector<Draw> draws;
  for (std::int64_t step = first; step < first + steps; ++step) {
    for (const MicroBatch& batch : plan.step(step)) draws.insert(draws.end(), batch.begin(), batch.end());
  }
  return draws;
}

std::vector<std::size_t> examples_of(const std::vector<Draw>& draws) {
  std::vector<std::size_t> examples(draws.size());
  std::ranges::transform(draws, examples.begin(), &Draw::example);
  return examples;
}

TEST(Buckets, FollowKohyasRule) {
  const auto expect = [](const std::vector<Size>& buckets, std::size_t count,
                         const std::vector<Size>& chosen) {
    EXPECT_EQ(buckets.size(), count);
    EXPECT_THAT(chosen, testing::ElementsAre(nearest_bucket(buckets, {4032, 3024}),
                                             nearest_bucket(buckets, {1080, 1920}),
                                             nearest_bucket(buckets, {1800, 1200})));
  };
  expect(make_buckets(512, 256, 1024, 64), 17, {{576, 448}, {384, 640}, {640, 384}});
  expect(make_buckets(1024, 256, 2048, 64), 41, {{1152, 896}, {768, 1344}, {1216, 832}});
  expect(make_buckets(1024, 256, 1024, 64), 25, {{1024, 768}, {576, 1024}, {1024, 704}});
}

TEST(Buckets, AnExactSizeWinsAndThenTheFirst) {
  EXPECT_EQ(nearest_bucket({{64, 64}, {128, 128}}, {128, 128}), (Size{128, 128}));
  EXPECT_EQ(nearest_bucket({{64, 64}, {128, 128}}, {127, 127}), (Size{64, 64}));
}

TEST(Buckets, HaveNoEmptySide) {
  EXPECT_EQ(make_buckets(64, 1, 100, 64), (std::vector<Size>{{64, 64}}));
  EXPECT_THAT([] { make_buckets(32, 16, 64, 64); }, refuses_with("Raise the resolution"));
}

TEST(CentralCrop, CoversTheBucketAndRoundsHalvesUp) {
  const Crop wide = central_crop({4032, 3024}, {576, 448});
  EXPECT_EQ(wide.scaled, (Size{597, 448}));
  EXPECT_EQ(std::pair(wide.left, wide.top), std::pair(10L, 0L));
  const Crop tall = central_crop({128, 201}, {64, 64});
  EXPECT_EQ(tall.scaled, (Size{64, 101}));
  EXPECT_EQ(std::pair(tall.left, tall.top), std::pair(0L, 18L));
}

TEST(BatchPlan, ThreeShapesInBatchesOfTwoAreAllSeenInEachEpoch) {
  const BatchPlan plan({0, 1, 2}, 2, 1, 42);
  ASSERT_EQ(plan.steps_per_epoch(), 2);
  for (std::int64_t first = 1; first < 20; first += 2) {
    EXPECT_THAT(examples_of(draws_of(plan, first, 2)), testing::UnorderedElementsAre(0, 1, 2));
  }
}

TEST(BatchPlan, AnEpochHoldsEachExampleOnceAndPositionsRunOn) {
  std::vector<std::size_t> all(uneven.size());
  std::iota(all.begin(), all.end(), 0);
  for (const std::int64_t batch_size : {1, 2, 4, 23, 50}) {
    const BatchPlan plan(uneven, batch_size, 1, 42);
    std::int64_t position = 0;
    for (std::int64_t epoch = 0; epoch < 3; ++epoch) {
      const auto draws = draws_of(plan, epoch * plan.steps_per_epoch() + 1, plan.steps_per_epoch());
      EXPECT_THAT(examples_of(draws), testing::UnorderedElementsAreArray(all));
      for (const Draw& draw : draws) EXPECT_EQ(draw.position, position++);
    }
  }
}

TEST(BatchPlan, AStepDoesNotDependOnHowItIsSplit) {
  const BatchPlan whole(uneven, 6, 1, 42);
  for (const std::int64_t batch_size : {1, 2, 3}) {
    const BatchPlan split(uneven, batch_size, 6 / batch_size, 42);
    for (std::int64_t step = 1; step <= 12; ++step) EXPECT_EQ(draws_of(split, step), draws_of(whole, step));
  }
}

TEST(BatchPlan, MicroBatchesHoldOneGroupAndOnlyLeftoversMix) {
  const BatchPlan plan(uneven, 2, 2, 42);
  int short_steps = 0;
  int full_steps_of_one_group = 0;
  for (std::int64_t step = 1; step <= plan.steps_per_epoch(); ++step) {
    std::set<std::int64_t> groups;
    for (const MicroBatch& batch : plan.step(step)) {
      EXPECT_LE(batch.size(), 2);
      EXPECT_EQ(uneven[batch.front().example], uneven[batch.back().example]);
      groups.insert(uneven[batch.front().example]);
    }
    const bool full = draws_of(plan, step).size() == 4;
    short_steps += full ? 0 : 1;
    full_steps_of_one_group += full && groups.size() == 1 ? 1 : 0;
  }
  EXPECT_EQ(short_steps, 1);
  EXPECT_EQ(full_steps_of_one_group, 3);
}

TEST(BatchPlan, OrderDependsOnSeedAndEpochButNotOnEarlierCalls) {
  const BatchPlan plan(uneven, 1, 1, 42);
  const auto second_epoch = draws_of(plan, 24, 23);
  const auto first_epoch = draws_of(plan, 1, 23);
  EXPECT_NE(examples_of(first_epoch), examples_of(second_epoch));
  EXPECT_NE(first_epoch, draws_of(BatchPlan(uneven, 1, 1, 43), 1, 23));
  EXPECT_EQ(draws_of(plan, 24, 23), second_epoch);
  EXPECT_EQ(draws_of(BatchPlan(uneven, 1, 1, 42), 30).front(), second_epoch[6]);
}

}  // namespace
}  // namespace halftune
