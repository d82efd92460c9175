#include "nn/fast_path.h"

#include "nn/launch.h"
#include "nn/replayed.h"
#include "tests/simulated/fixture.h"

namespace halftune {
namespace {

class OnTheFastPath : public SimulatedGpu {
 protected:
  void SetUp() override {
    SimulatedGpu::SetUp();
    fast.emplace(gpu, true, [&](const std::string& warning) { warnings.push_back(warning); });
  }
  void TearDown() override { ::unsetenv("SIMULATED_GPU_BROKEN"); }

  std::vector<std::string> warnings;
  std::optional<FastPath> fast;
};

// Turing, the A100, Ampere, Ada, Hopper, and both Blackwells.
TEST(Kernels, CompileForEachArchitecture) {
  std::size_t compiled = 0;
  for (const auto& [name, text] : cuda::sources()) {
    if (!name.ends_with(".cu")) continue;
    for (const int capability : {75, 80, 86, 89, 90, 100, 120}) {
      EXPECT_THAT(compile_cuda(cuda::sources(), name, capability), testing::StartsWith("\177ELF")) << name;
      ++compiled;
    }
  }
  EXPECT_GT(compiled, 0);
}

TEST_F(SimulatedGpu, EveryFastPartAgreesWithLibTorch) {
  const std::vector<FastPart::Verdict> verdicts = FastPart::try_all(gpu);
  EXPECT_THAT(verdicts, testing::Not(testing::IsEmpty()));
  for (const auto& [name, error, problem] : verdicts) {
    std::cout << name << ": " << error << " of its tolerance\n";
    EXPECT_EQ(problem, "") << name;
  }
}

TEST_F(OnTheFastPath, ACaptureComputesNothingAndAReplayKeepsTheHostsNumbers) {
  const at::Tensor input = on_gpu({5});
  const at::Tensor sum = at::zeros_like(input);
  double factor = 2;
  Graphs graphs(gpu);
  const Replay replay = graphs.capture([&] { sum.add_(input * factor); });
  EXPECT_FALSE(sum.any().item<bool>());
  factor = 3;
  input.fill_(1);
  replay();
  replay();
  EXPECT_TRUE(sum.equal(input * 4));
}

TEST_F(OnTheFastPath, ACaptureRefusesAWaitAndAnUpload) {
  const at::Tensor input = on_gpu({5});
  EXPECT_THROW(Graphs(gpu).capture([&] { input.sum().item<float>(); }), c10::Error);
  EXPECT_THROW(Graphs(gpu).capture([&] { on_gpu({5}); }), c10::Error);
}

TEST_F(OnTheFastPath, AReplayOnAMovedBufferIsFatal) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  at::Tensor input = on_gpu({5});
  Graphs graphs(gpu);
  const Replay replay = graphs.capture([&] { input.mul_(2); });
  input = input.clone();
  EXPECT_DEATH(replay(), "freed since its capture");
}

TEST_F(OnTheFastPath, GraphsHoldTheirTemporariesUntilTheyGo) {
  const at::Tensor input = on_gpu({1 << 18});
  const auto held = [&] {
    release_spare_memory(gpu);
    return memory_use(gpu).reserved;
  };
  const std::int64_t before = held();
  std::optional<Graphs> graphs(gpu);
  for (int count = 0; count < 3; ++count) graphs->capture([&] { input.copy_(input * 2); });
  EXPECT_EQ(held(), before + (1 << 20));
  graphs.reset();
  EXPECT_EQ(held(), before);
}

TEST_F(OnTheFastPath, RepeatedWorkIsReplayedOrElseDoneEagerly) {
  for (const std::string broken : {"", "capture", "replay"}) {
    ::setenv("SIMULATED_GPU_BROKEN", broken.c_str(), 1);
    warnings.clear();
    int calls = 0;
    Replayed work("the sum", gpu, [&](at::TensorList inputs) {
      ++calls;
      return (inputs[0] * 2).square() + inputs[1];
    });
    for (int turn = 0; turn < 6; ++turn) {
      const at::Tensor first = at::randn({7});
      const at::Tensor second = on_gpu({7});
      EXPECT_TRUE(work({first, second}).cpu().equal((first * 2).square() + second.cpu())) << broken << turn;
    }
    EXPECT_EQ(calls, broken.empty() ? 3 : 8);
    EXPECT_EQ(warnings.size(), broken.empty() ? 0 : 1);
  }
}

}  // namespace
}  // namespace halftune
