#include "nn/storage/quantised.h"

#include "nn/fast_path.h"
#include "nn/noise.h"
#include "nn/ops/cross_entropy.h"
#include "tests/simulated/fixture.h"

namespace halftune {
namespace {

class QuantisedKernels : public SimulatedGpu {
 protected:
  void SetUp() override {
    SimulatedGpu::SetUp();
    fast.emplace(gpu, true, [](const std::string& warning) { ADD_FAILURE() << warning; });
  }

  std::optional<FastPath> fast;
};

TEST_F(QuantisedKernels, DecodeExactlyWhatACpuDoes) {
  const auto decoded = [](Quantisation kind, const QuantisedValues& values, at::IntArrayRef shape,
                          at::ScalarType dtype, at::Device device) {
    return Dequantiser(device)(kind, {values.codes.to(device), values.scales.to(device)}, shape, dtype).cpu();
  };
  for (const Quantisation kind : {Quantisation::int8, Quantisation::fp8, Quantisation::nf4}) {
    for (const std::vector<std::int64_t>& shape :
         {std::vector<std::int64_t>{67, 1000}, {33, 5, 3, 3}, {1, 1}}) {
      // So wide a range reaches fp8's subnormal codes.
      const QuantisedValues values = quantised(kind, normal_noise(shape, 1).pow(5));
      for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16, at::kFloat}) {
        EXPECT_TRUE(
            decoded(kind, values, shape, dtype, gpu).equal(decoded(kind, values, shape, dtype, at::kCPU)))
            << name_of(kind) << at::IntArrayRef(shape) << dtype;
      }
    }
  }
}

TEST_F(QuantisedKernels, CrossEntropyIsLibTorchsAndIgnoresATargetOfMinusOne) {
  constexpr std::int64_t vocabulary = 9001;
  const at::Tensor targets = at::tensor({0, -1, 2175, 2176, 9000, -1, 5555}, at::kLong);
  const at::Tensor weight = normal_noise({vocabulary, 20}, 1);
  const auto results = [&](at::Device device, bool adapted, bool ours) {
    std::vector<at::Tensor> all = {normal_noise({7, 20}, 2) * 3, normal_noise({3, 20}, 3) * 0.1,
                                   normal_noise({vocabulary, 3}, 4)};
    all[0][1].mul_(100);
    for (at::Tensor& leaf : all) leaf = leaf.to(device).requires_grad_();
    const at::Tensor losses =
        ours ? cross_entropies(all[0], weight.to(device), targets.to(device),
                               adapted ? LowRankUpdate{all[1], all[2]} : LowRankUpdate())
             : at::cross_entropy_loss(all[0].mm((adapted ? weight + all[2].mm(all[1]) : weight).t()), targets,
                                      {}, at::Reduction::None, -1);
    losses.sum().backward();
    all.resize(adapted ? 3 : 1);
    for (at::Tensor& leaf : all) leaf = leaf.grad();
    all.push_back(losses.detach());
    return all;
  };
  for (const bool adapted : {false, true}) {
    const std::vector<at::Tensor> expected = results(at::kCPU, adapted, false);
    for (const at::Device device : {gpu, at::Device(at::kCPU)}) {
      const std::vector<at::Tensor> got = results(device, adapted, true);
      for (std::size_t index = 0; index < got.size(); ++index)
        EXPECT_LT(relative_difference(got[index], expected[index]), 1e-5) << device << index;
      EXPECT_FALSE(got.front()[1].any().item<bool>() || got.back()[1].any().item<bool>());
    }
  }
}

}  // namespace
}  // namespace halftune
