#include "nn/storage/quantised.h"

#include "device/graphs.h"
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

  static Store stored(Quantisation kind, const at::Tensor& weight, at::ScalarType dtype, Matmul matmul,
                      at::Device device) {
    return c10::make_intrusive<QuantisedStore>(kind, quantised(kind, weight), weight.sizes(), dtype, matmul,
                                               Dequantiser(device), [&](const at::Tensor& bytes) {
                                                 return plain_store(bytes.to(device),
                                                                    bytes.options().device(device));
                                               });
  }

  // A layer with a bias and a LoRA: its output, and its input's gradient. With no store, LibTorch's in fp64.
  static std::vector<at::Tensor> layer_results(const at::Tensor& values, const ProductWeight& weight) {
    const at::Tensor like = weight.values();
    const auto drawn = [&](at::IntArrayRef shape, std::uint64_t seed) {
      return (normal_noise(shape, seed) * 0.25).to(values.scalar_type()).to(like.options());
    };
    const at::Tensor input = values.to(like.options()).detach().requires_grad_();
    const at::Tensor bias = drawn({like.size(0)}, 3);
    const at::Tensor down = drawn({2, like.size(1)}, 4);
    const at::Tensor up = drawn({like.size(0), 2}, 5);
    const at::Tensor output =
        weight.store ? linear_product(input, weight, bias, {{down.to(at::kFloat), up.to(at::kFloat)}})
                     : at::linear(input, like + up.mm(down), bias);
    output.backward(drawn(output.sizes(), 6));
    return {output.detach().cpu().to(at::kDouble), input.grad().cpu().to(at::kDouble)};
  }

  static double worst_difference(const std::vector<at::Tensor>& got, const std::vector<at::Tensor>& wanted) {
    return std::max(relative_difference(got[0], wanted[0]), relative_difference(got[1], wanted[1]));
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

TEST_F(QuantisedKernels, AFewTokensTakeNoMemoryForTheWeight) {
  const at::Tensor weight = normal_noise({37, 2504}, 1);
  for (const Quantisation kind : {Quantisation::int8, Quantisation::fp8, Quantisation::nf4}) {
    const Store store = stored(kind, weight, at::kFloat, Matmul::half, gpu);
    for (const std::int64_t tokens : {1, 4}) {
      const at::Tensor input = normal_noise({tokens, 2504}, 2);
      EXPECT_LT(worst_difference(layer_results(input, store),
                                 layer_results(input, store->values().cpu().to(at::kDouble))),
                1e-5);
      const at::Tensor on_device = input.to(gpu);
      at::accelerator::resetPeakStats(0);
      linear_product(on_device, store);
      EXPECT_LT(at::accelerator::getDeviceStats(0).allocated_bytes[0].peak - live(), weight.numel());
    }
  }
}

TEST_F(QuantisedKernels, EightBitProductsAreACpusAndNearlyExact) {
  // What rounding normal values to each format costs, twice for int8's rotated weight.
  for (const auto& [kind, error] : {std::pair(Quantisation::int8, 0.015), {Quantisation::fp8, 0.03}}) {
    for (const auto& [height, width] : {std::pair(208, 8272), {16, 16}}) {
      const at::Tensor weight = normal_noise({height, width}, 1) * normal_noise({height, 1}, 7);
      for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16, at::kFloat}) {
        const at::Tensor input = normal_noise({19, width}, 2).to(dtype);
        input[3].zero_();
        const Store on_cpu = stored(kind, weight, dtype, Matmul::eight_bit, at::kCPU);
        const auto got = layer_results(input, stored(kind, weight, dtype, Matmul::eight_bit, gpu));
        const bool has_bf16 = kind == Quantisation::fp8 || dtype == at::kBFloat16;
        EXPECT_LT(worst_difference(got, layer_results(input, on_cpu)), has_bf16 ? 0x1p-7 : 0x1p-10)
            << name_of(kind) << dtype;
        const double difference =
            worst_difference(got, layer_results(input, on_cpu->values().to(at::kDouble)));
        EXPECT_LT(difference, error) << name_of(kind) << dtype;
        EXPECT_GT(difference, error / 10) << name_of(kind) << dtype;
      }
    }
  }
}

TEST_F(QuantisedKernels, ManySumsAreRescaledInPieces) {
  const Store store =
      stored(Quantisation::int8, normal_noise({4112, 16}, 1), at::kHalf, Matmul::eight_bit, gpu);
  const at::Tensor input = on_gpu({8193, 16}, at::kHalf);
  const at::Tensor output = linear_product(input, store);
  for (const std::int64_t first : {0, 4090, 8173})
    EXPECT_TRUE(output.narrow(0, first, 20).equal(linear_product(input.narrow(0, first, 20), store)));
}

TEST_F(QuantisedKernels, AnOutlierLeavesInt8ProductsTheOtherColumns) {
  const at::Tensor weight = normal_noise({64, 256}, 1);
  const at::Tensor input = normal_noise({32, 256}, 2);
  weight.select(1, 5).zero_();
  input.select(1, 5).fill_(60);
  const Store store = stored(Quantisation::int8, weight, at::kFloat, Matmul::eight_bit, gpu);
  // Unrotated, the error would be 60 / 127 / sqrt(12), or 0.14.
  EXPECT_LT(relative_difference(linear_product(input.to(gpu), store), input.mm(store->values().cpu().t())),
            0.05);
}

TEST_F(QuantisedKernels, EightBitProductsAreReplayedAndPassAnOverflowOn) {
  for (const Quantisation kind : {Quantisation::int8, Quantisation::fp8}) {
    const Store store = stored(kind, normal_noise({32, 32}, 1), at::kHalf, Matmul::eight_bit, gpu);
    const at::Tensor input = on_gpu({20, 32}, at::kHalf);
    const at::Tensor results = input.new_empty({2, 20, 32});
    Graphs graphs(gpu);
    const Replay replay = graphs.capture([&] {
      const at::Tensor leaf = input.detach().requires_grad_();
      const at::Tensor output = linear_product(leaf, store);
      output.backward(input);
      results.copy_(at::stack({output.detach(), leaf.grad()}));
    });
    input[0][7].fill_(INFINITY);
    input[1][7].fill_(NAN);
    replay();
    const at::Tensor finite = results.cpu().isfinite();
    EXPECT_FALSE(finite.slice(1, 0, 2).any().item<bool>());
    EXPECT_TRUE(finite.slice(1, 2).all().item<bool>());
  }
}

TEST_F(QuantisedKernels, WhatTheLibrariesRefuseKeepsHalfProducts) {
  for (const auto& [tokens, height, width] : {std::tuple(16, 32, 32), {20, 24, 32}, {20, 32, 40}}) {
    const at::Tensor weight = normal_noise({height, width}, 1);
    const at::Tensor input = on_gpu({tokens, width}, at::kHalf);
    const auto product = [&](Matmul matmul) {
      return linear_product(input, stored(Quantisation::int8, weight, at::kHalf, matmul, gpu));
    };
    EXPECT_TRUE(product(Matmul::eight_bit).equal(product(Matmul::half)));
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
