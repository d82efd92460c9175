#include "nn/cuda/update.h"

#include <c10/core/GradMode.h>

#include "base/seeds.h"
#include "device/graphs.h"
#include "nn/fast_path.h"
#include "nn/noise.h"
#include "tests/simulated/fixture.h"
#include "train/device_update.h"
#include "train/sharded_optimizer.h"

namespace halftune {
namespace {

// Vectors, a convolution's tiny matrices, both sides of an adapter, and matrices of several chunks.
const std::map<std::string, Shape> updated_shapes = {
    {"bias", {1031}},           {"column", {70, 1}}, {"down", {3, 2777}},           {"idle", {9, 11}},
    {"kernel", {40, 13, 3, 3}}, {"number", Shape{}}, {"pointwise", {29, 23, 1, 1}}, {"stack", {3, 17, 40}},
    {"up", {2111, 4}},          {"wide", {131, 200}}};

struct Learner {
  Learner(OptimizerKind kind, at::Device device)
      : trainables(drawn(device)),
        optimizer(trainables,
                  {.kind = kind,
                   .weight_decay = 0.1,
                   .prodigy_coefficient = 5,
                   .rate_factor = [](const std::string& name) { return name == "up" ? 4.0 : 1.0; }},
                  ProcessGroup::alone()),
        average(trainables, 0.9),
        rate(kind == OptimizerKind::prodigy ? 1 : 1e-3) {
    for (const auto& [name, values] : trainables.tensors()) {
      if (name != "idle") gradients[name] = at::zeros_like(values);
    }
  }

  static NamedTensors drawn(at::Device device) {
    NamedTensors values;
    for (const auto& [name, shape] : updated_shapes)
      values[name] = (normal_noise(shape, seed_of(name)) * 1e-4).to(device).requires_grad_();
    return values;
  }

  // They share a direction, so that Prodigy's distance grows.
  void draw_gradients(std::int64_t update, double scale) const {
    for (const auto& [name, gradient] : gradients)
      gradient.copy_((normal_noise(gradient.sizes(), seed_of(name) + update) + 1) * scale);
  }

  // Returns the norm and the effective rate.
  std::pair<double, double> update_from_the_host(std::int64_t update) {
    draw_gradients(update, 1);
    for (const auto& [name, gradient] : gradients) trainables.tensors().at(name).mutable_grad() = gradient;
    const std::pair figures(total_norm(trainables.gradients()).item<double>(),
                            optimizer.effective_rate(rate));
    clip_to_norm(trainables.gradients(), figures.first, 2);
    optimizer.apply(update, rate, try_once);
    average.advance(update);
    return figures;
  }

  NamedTensors everything() {
    NamedTensors all;
    for (const auto& [name, tensor] : trainables.tensors()) all[name] = tensor.detach().cpu().clone();
    for (const auto& [name, tensor] : average.values()) all["average of " + name] = tensor.cpu().clone();
    for (const auto& [name, tensor] : optimizer.unshared()->state()) all[name] = tensor.cpu().clone();
    return all;
  }

  Trainables trainables;
  ShardedOptimizer optimizer;
  MovingAverage average;
  double rate;
  NamedTensors gradients;
};

class UpdateOnTheDevice : public SimulatedGpu, public testing::WithParamInterface<OptimizerKind> {
 protected:
  void SetUp() override {
    SimulatedGpu::SetUp();
    fast.emplace(gpu, true, [](const std::string& warning) { ADD_FAILURE() << warning; });
  }

  static void expect_alike(const NamedTensors& got, const NamedTensors& wanted, double tolerance) {
    ASSERT_EQ(got.size(), wanted.size());
    for (const auto& [name, tensor] : wanted)
      EXPECT_LE(relative_difference(got.at(name), tensor), tolerance) << name;
  }

  std::optional<FastPath> fast;
};

TEST_P(UpdateOnTheDevice, AgreesWithTheCpuWhetherReplayedOrAppliedByTheHost) {
  const c10::NoGradGuard no_grad;
  Learner reference(GetParam(), at::kCPU);
  Learner own(GetParam(), gpu);
  const auto update = DeviceUpdate::make(own.gradients, own.optimizer, own.average, 2);
  ASSERT_NE(update, nullptr);
  const at::Tensor loss = on_gpu({});
  at::Tensor figures;
  Graphs graphs(gpu);
  const Replay replay = graphs.capture([&] { figures = update->launch(loss); });
  for (std::int64_t count = 1; count <= 7; ++count) {
    const auto [norm, rate] = reference.update_from_the_host(count);
    // The kernels under the host's verdict, and then the plain path.
    if (count == 3 || count == 7) {
      if (count == 7) fast.reset();
      EXPECT_NEAR(own.update_from_the_host(count).second, rate, 1e-5 * rate);
      continue;
    }
    own.draw_gradients(count, 1024);
    const at::Tensor before = own.gradients.at("wide").clone();
    EXPECT_FALSE(waits([&] {
      update->set({{1024, own.rate, count, count}, UpdateNumbers{512, 0, count - 1, count - 1}});
      replay();
    }));
    EXPECT_NEAR(figures[0].item<double>(), norm, 1e-5 * norm);
    EXPECT_EQ(figures[1].item<double>(), 0);
    EXPECT_NEAR(figures[2].item<double>(), rate, 1e-5 * rate);
    EXPECT_TRUE(own.gradients.at("wide").equal(before));
  }
  if (GetParam() == OptimizerKind::prodigy) {
    EXPECT_GT(own.optimizer.effective_rate(1), 2 * cuda::first_distance);
  }
  // A moment that lies on a border may round to either level.
  expect_alike(own.everything(), reference.everything(),
               GetParam() == OptimizerKind::adamw8bit ? 1e-3 : 1e-5);
}

TEST_P(UpdateOnTheDevice, ASkippedUpdateChangesNothingAndNorDoesOneQueuedBehindAHopelessOne) {
  Learner own(GetParam(), gpu);
  const auto update = DeviceUpdate::make(own.gradients, own.optimizer, own.average, 0);
  const auto skips = [&](double loss, bool is_ahead) {
    const UpdateNumbers numbers{1, own.rate, 2, 2};
    update->set({numbers, is_ahead ? std::optional(numbers) : std::nullopt});
    return update->launch(at::full({}, loss, at::dtype(at::kFloat).device(gpu)))[1].item<bool>();
  };
  own.draw_gradients(1, 1);
  EXPECT_FALSE(skips(1, true));
  const NamedTensors before = own.everything();
  EXPECT_TRUE(skips(NAN, false));
  EXPECT_TRUE(skips(1, true));
  own.gradients.at("wide")[130][199].fill_(INFINITY);
  EXPECT_TRUE(skips(1, false));
  own.draw_gradients(2, 1);
  EXPECT_TRUE(skips(1, true));
  expect_alike(own.everything(), before, 0);
  EXPECT_FALSE(skips(1, false));
  EXPECT_FALSE(own.everything().at("wide").equal(before.at("wide")));
}

TEST_P(UpdateOnTheDevice, AfterAnOverflowTheDeviceLowersTheScaleAndKeepsTheCount) {
  Learner own(GetParam(), gpu), reference(GetParam(), gpu);
  const auto update = DeviceUpdate::make(own.gradients, own.optimizer, own.average, 2);
  const at::Tensor loss = at::ones({}, at::dtype(at::kFloat).device(gpu));
  own.draw_gradients(1, 1024);
  own.gradients.at("wide")[130][199].fill_(INFINITY);
  update->set({{1024, own.rate, 1, 1}});
  update->launch(loss);

  own.draw_gradients(1, 512);
  const UpdateChoice next{{1024, 3 * own.rate, 2, 2}, UpdateNumbers{512, own.rate, 1, 1}};
  at::Tensor scale;
  EXPECT_FALSE(waits([&] {
    scale = update->loss_scale(next);
    update->set(next);
    update->launch(loss);
  }));
  EXPECT_EQ(scale.item<double>(), 512);
  EXPECT_EQ(update->loss_scale(next).item<double>(), 1024);
  reference.update_from_the_host(1);
  expect_alike(own.everything(), reference.everything(),
               GetParam() == OptimizerKind::adamw8bit ? 1e-3 : 1e-5);
}

TEST_P(UpdateOnTheDevice, TakesNoScratchOfTheTensorsSize) {
  Learner own(GetParam(), gpu);
  const std::int64_t before = live();
  const auto update = DeviceUpdate::make(own.gradients, own.optimizer, own.average, 0);
  EXPECT_LE(live() - before, own.optimizer.scratch_bytes());
  EXPECT_LT(own.optimizer.scratch_bytes(), total_bytes(own.gradients) / 10);
  fast.reset();
  EXPECT_EQ(DeviceUpdate::make(own.gradients, own.optimizer, own.average, 0), nullptr);
}

// The other processes' sums are played by constants.
TEST_P(UpdateOnTheDevice, AShardIsUpdatedAsOnTheCpuThoughItBeEmpty) {
  const c10::NoGradGuard no_grad;
  for (const std::string owned : {"up", "nothing"}) {
    const auto updated = [&](at::Device device) {
      Learner own(GetParam(), device);
      for (const auto& [name, gradient] : own.gradients)
        own.trainables.tensors().at(name).mutable_grad() = gradient;
      const auto shard =
          make_optimizer(own.trainables, {.kind = GetParam(),
                                          .owns = [&](const std::string& name) { return name == owned; },
                                          .sum_over_shards = [](const at::Tensor& sums) { sums.add_(9); }});
      for (std::int64_t count = 1; count <= 3; ++count) {
        own.draw_gradients(count, 1);
        shard->apply(count, 2 * own.rate, try_once);
      }
      NamedTensors all = shard->state();
      all.insert(own.trainables.tensors().begin(), own.trainables.tensors().end());
      return all;
    };
    expect_alike(updated(gpu), updated(at::kCPU), GetParam() == OptimizerKind::adamw8bit ? 1e-3 : 1e-5);
  }
}

INSTANTIATE_TEST_SUITE_P(EachOptimizer, UpdateOnTheDevice,
                         testing::Values(OptimizerKind::adamw, OptimizerKind::adamw8bit,
                                         OptimizerKind::adafactor, OptimizerKind::prodigy));

}  // namespace
}  // namespace halftune
