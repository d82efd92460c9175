#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>

#include "device/parallel.h"

namespace halftune {
namespace {

std::int64_t live_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

bool comes_true(const std::function<bool()>& condition) {
  for (int turn = 0; turn < 3000 && !condition(); ++turn)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

TEST(SpinThrottle, OpenMpHasMoreThreadsThanCoresOnlyWhileTheyAreCrowded) {
  std::atomic<bool> crowded = false;
  const std::jthread throttle = throttle_spinning([&] { return crowded.load(); });
  const std::int64_t usual = live_threads();
  crowded = true;
  EXPECT_TRUE(comes_true([&] { return live_threads() >= usual + 2; }));
  crowded = false;
  EXPECT_TRUE(comes_true([&] { return live_threads() <= usual; }));
}

TEST(SpinThrottle, MoreThreadsThanCoresAreCrowdedAndOneNeverIs) {
  const auto many = crowding_probe(std::int64_t{2} + std::thread::hardware_concurrency());
  const auto one = crowding_probe(1);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(many());
  EXPECT_FALSE(one());
}

}  // namespace
}  // namespace halftune
