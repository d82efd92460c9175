// The kernels between a block's products, against LibTorch on the CPU in fp64.
#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>

#include "nn/block.h"
#include "nn/fast_path.h"
#include "nn/noise.h"
#include "nn/ops/gating.h"
#include "nn/ops/group_norm.h"
#include "nn/ops/heads.h"
#include "nn/ops/split.h"
#include "tests/simulated/fixture.h"

namespace halftune {
namespace {

class Pointwise : public SimulatedGpu, public testing::WithParamInterface<at::ScalarType> {
 protected:
  using Compute = std::function<Tensors(const Tensors&)>;

  // Autograd's own thread lets go of a pass's tensors late, while the next memory is being measured.
  static void SetUpTestSuite() { c10::AutogradState::get_tls_state().set_multithreading_enabled(false); }
  static void TearDownTestSuite() {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(true);
    fast.reset();
  }

  // The trials take longer than most of these tests.
  void SetUp() override {
    SimulatedGpu::SetUp();
    if (!fast) fast.emplace(gpu, true, [](const std::string& warning) { ADD_FAILURE() << warning; });
  }

  at::Tensor normal(at::IntArrayRef shape, at::ScalarType dtype = GetParam()) {
    return normal_noise(shape, ++draws_).to(dtype);
  }

  // The outputs, and the gradients of all inputs.
  static void expect_agreement(const Tensors& inputs, at::Device device, const Compute& ours,
                               const Compute& exact, double least_tolerance = 2e-6) {
    Tensors own;
    Tensors wide;
    for (const at::Tensor& input : inputs) {
      own.push_back(input.to(device).requires_grad_());
      wide.push_back(input.to(at::kDouble).requires_grad_());
    }
    Tensors got = ours(own);
    Tensors wanted = exact(wide);
    Tensors seeds;
    Tensors wide_seeds;
    for (const at::Tensor& output : got) {
      const at::Tensor seed = normal_noise(output.sizes(), 99 + seeds.size()).to(output.scalar_type());
      seeds.push_back(seed.to(device));
      wide_seeds.push_back(seed.to(at::kDouble));
    }
    std::ranges::move(torch::autograd::grad(got, own, seeds), std::back_inserter(got));
    std::ranges::move(torch::autograd::grad(wanted, wide, wide_seeds), std::back_inserter(wanted));
    const double rounding = GetParam() == at::kHalf ? 0x1p-11 : GetParam() == at::kBFloat16 ? 0x1p-8 : 0;
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      EXPECT_LT(relative_difference(got.at(index).detach().cpu().to(at::kDouble), wanted[index].detach()),
                std::max(2 * rounding, least_tolerance))
          << "result " << index << " of " << inputs[0].sizes();
    }
  }

  // What the work leaves on the GPU beside its results, once the product that it reads is let go of.
  std::int64_t kept_by(at::IntArrayRef shape, const Compute& work) {
    const at::Tensor leaf = on_gpu(shape, GetParam()).requires_grad_();
    const std::int64_t before = live();
    const Tensors results = work({leaf.clone()});
    std::int64_t bytes = live() - before;
    for (const at::Tensor& result : results) bytes -= static_cast<std::int64_t>(result.nbytes());
    return bytes;
  }

 private:
  static inline std::optional<FastPath> fast;
  std::uint64_t draws_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Kernels, Pointwise, testing::Values(at::kHalf, at::kBFloat16, at::kFloat),
                         testing::PrintToStringParamName());

at::Tensor exact_rms(const at::Tensor& values, double epsilon) {
  return values * (values.square().mean(-1, /*keepdim=*/true) + epsilon).rsqrt();
}

TEST_P(Pointwise, RowNormsWithSumsAndModulation) {
  for (const auto& [rows, width] :
       {std::pair<std::int64_t, std::int64_t>(3, 7), {131, 64}, {7, 257}, {3, 3840}, {2, 16384}}) {
    for (const at::ScalarType stream_dtype : {GetParam(), at::kFloat}) {
      // The stream is some of another's tokens, and all examples share the second gate.
      const Tensors inputs = {normal({2, rows + 1, width}, stream_dtype) + 2,
                              normal({2, rows, width}),
                              normal({2, 1, 3 * width}, at::kFloat),
                              normal({width}, at::kFloat),
                              normal({width}, at::kFloat),
                              normal({1, 1, width}, at::kFloat)};
      const auto ours = [](const Tensors& in) {
        const Tensors modulation = in[2].chunk(3, 2);
        Residual stream(in[0].slice(1, 1));
        Tensors outputs = {
            stream.normed({false, 1e-2, GetParam(), in[3], {}, NormScale::one_plus_weight, {modulation[1]}})};
        stream.add(in[1], modulation[0]);
        outputs.push_back(stream.normed(
            {true, 1e-2, GetParam(), in[3], in[4], NormScale::weight, {modulation[1], modulation[2]}}));
        outputs.push_back(stream.add(in[1], in[5]).add(in[1]).sum());
        return outputs;
      };
      expect_agreement(inputs, gpu, ours, [](const Tensors& in) {
        const Tensors modulation = in[2].chunk(3, 2);
        const at::Tensor sum = in[0].slice(1, 1) + modulation[0] * in[1];
        return Tensors{
            exact_rms(in[0].slice(1, 1), 1e-2) * (1 + in[3]) * (1 + modulation[1]),
            at::layer_norm(sum, in[3].sizes(), in[3], in[4], 1e-2) * (1 + modulation[1]) + modulation[2],
            sum + (in[5] + 1) * in[1]};
      });
    }
  }
}

TEST_P(Pointwise, NormsOfUpdates) {
  for (const std::int64_t width : {21, 3840, 4100}) {
    const auto ours = [](const Tensors& in) {
      const Norm norm{.epsilon = 1e-2, .dtype = GetParam(), .weight = in[2]};
      Residual stream(in[0]);
      const at::Tensor normed = stream.add_normed(in[1], norm, in[3]).normed(norm);
      return Tensors{normed, stream.add_normed(in[0], norm, in[3]).sum()};
    };
    const auto exact = [](const Tensors& in) {
      const auto normed = [&](const at::Tensor& values) { return exact_rms(values, 1e-2) * in[2]; };
      const at::Tensor sum = in[0] + in[3] * normed(in[1]);
      return Tensors{normed(sum), sum + in[3] * normed(in[0])};
    };
    expect_agreement({normal({2, 3, width}), 300 * normal({2, 3, width}), normal({width}),
                      normal({2, 1, width}, at::kFloat)},
                     gpu, ours, exact);
  }
}

TEST_P(Pointwise, ANormOfAWideStreamBeyondHalfRangeKeepsOnlyNarrowValues) {
  const at::Tensor stream = normal({8, 1024}, at::kFloat) * 1e7;
  const auto ours = [](const Tensors& in) {
    return Tensors{row_norm(in[0].to(at::kFloat), {.epsilon = 1e-6, .dtype = GetParam()})};
  };
  expect_agreement({stream}, gpu, ours, [](const Tensors& in) { return Tensors{exact_rms(in[0], 1e-6)}; });
  EXPECT_EQ(kept_by(stream.sizes(), ours) / stream.numel(), at::elementSize(GetParam()));
}

TEST_P(Pointwise, GroupNormInEitherLayout) {
  const auto check = [&](const at::Tensor& map, std::int64_t groups, After after, double tolerance = 2e-6) {
    for (const at::MemoryFormat format : {at::MemoryFormat::ChannelsLast, at::MemoryFormat::Contiguous}) {
      const std::int64_t channels = map.size(1);
      const auto ours = [&](const Tensors& in) {
        const at::Tensor output = group_norm(in[0], {groups, 1e-6, GetParam(), in[1], in[2], in[3], after});
        EXPECT_TRUE(output.is_contiguous(format));
        return Tensors{output};
      };
      const auto exact = [&](const Tensors& in) {
        const at::Tensor sum = (in[0] + in[3].unsqueeze(2).unsqueeze(3)).contiguous();
        const at::Tensor output = at::group_norm(sum, groups, in[1], in[2], 1e-6);
        return Tensors{after == After::silu ? at::silu(output) : output};
      };
      expect_agreement(
          {map.contiguous(format), normal({channels}), normal({channels}), normal({map.size(0), channels})},
          gpu, ours, exact, tolerance);
    }
  };
  check(normal({2, 320, 3, 5}), 32, After::silu);
  check(normal({3, 21, 17, 19}), 3, After::nothing);
  check(normal({1, 300, 1, 1}), 1, After::silu);
  check(normal({1, 6, 67, 71}), 2, After::silu);
  if (GetParam() != at::kFloat) return;
  // fp32 gives a mean of this size to about 1e-4. Sums of squares would give no variance at all.
  const at::Tensor far = normal({1, 16, 96, 96}) + 3000;
  far.select(2, 0).select(2, 0).add_(100);
  check(far, 4, After::silu, 1e-3);
}

TEST_P(Pointwise, HeadsOfJoinedStreamsFromColumnsOfTheirProducts) {
  for (const auto& [width, pairing] : {std::pair<std::int64_t, Pairing>(128, Pairing::halves),
                                       {128, Pairing::neighbours},
                                       {6, Pairing::neighbours},
                                       {42, Pairing::halves},
                                       {80, Pairing::neighbours},
                                       {512, Pairing::halves}}) {
    const bool halves = pairing == Pairing::halves;
    const at::Tensor angles = 3 * normal({12, 1, width / 2}, at::kFloat);
    const auto table = [&](const at::Tensor& first) {
      return at::stack({first, angles}, halves ? 2 : 3).flatten(2);
    };
    const Rotation rotation{table(angles).cos().to(gpu), table(-angles).sin().to(gpu), pairing};
    const at::Tensor weight = normal({width}).index_fill(0, at::tensor({std::int64_t{1}}), 0);
    const std::vector<std::int64_t> columns = {3 * width, width, width};
    for (const auto& [streams, normed] : {std::pair(1, false), {1, true}, {2, true}}) {
      const auto ours = [&](const Tensors& in) {
        std::vector<Projections> all;
        for (const at::Tensor& product : in) {
          const Tensors parts = split_views(product, columns);
          const auto norm =
              normed ? std::optional(Norm{false, 1e-2, GetParam(), weight.to(gpu)}) : std::nullopt;
          all.push_back({{parts[0], norm}, {parts[1], norm}, {parts[2]}});
        }
        const Heads heads =
            all.size() == 1 ? heads_of(all[0], width, rotation) : heads_of(all[0], all[1], width, rotation);
        return Tensors{heads.query, heads.key, heads.value};
      };
      const auto exact = [&](const Tensors& in) {
        Tensors parts = at::cat(in, 1).unflatten(2, {-1, width}).split_with_sizes({3, 1, 1}, 2);
        const at::Tensor turns =
            at::exp(angles.slice(0, 0, parts[0].size(1)).to(at::kDouble) * c10::complex(0.0, 1.0));
        for (at::Tensor& part : std::span(parts).first(2)) {
          if (normed) part = exact_rms(part, 1e-2) * weight;
          const at::Tensor pairs =
              halves ? part.unflatten(3, {2, -1}).transpose(3, 4) : part.unflatten(3, {-1, 2});
          part = at::view_as_real(at::view_as_complex(pairs.contiguous()) * turns);
          part = (halves ? part.transpose(3, 4) : part).flatten(3);
        }
        return parts;
      };
      Tensors inputs = {normal({2, 7, 5 * width}), normal({2, 4, 5 * width})};
      inputs.resize(streams);
      expect_agreement(inputs, gpu, ours, exact);
    }
  }
}

TEST_P(Pointwise, HeadsThatTurnInPartWithGainsAndNormedValues) {
  for (const auto& sizes : {std::pair<std::int64_t, std::int64_t>(256, 64), {512, 512}, {40, 16}, {30, 6}}) {
    const std::int64_t width = sizes.first;
    const std::int64_t turned = sizes.second;
    const at::Tensor angles = 3 * normal({7, 1, turned / 2}, at::kFloat);
    const at::Tensor gains = normal({7, 1, 1}, at::kFloat);
    const auto exact = [&](const Tensors& in) {
      const Tensors heads = in[0].unflatten(1, {-1, width}).split_with_sizes({2, 1}, 1);
      const auto rotated = [&](const at::Tensor& own) {
        const Tensors parts = own.split_with_sizes({turned / 2, turned / 2, width - turned}, 2);
        return at::cat({parts[0] * angles.cos() - parts[1] * angles.sin(),
                        parts[1] * angles.cos() + parts[0] * angles.sin(), parts[2]},
                       2);
      };
      const at::Tensor queries = rotated(heads[0]) * gains;
      return Tensors{queries, rotated(heads[1]), exact_rms(heads[1], 1e-2), queries.clone()};
    };
    for (const at::Device device : {at::Device(gpu), at::Device(at::kCPU)}) {
      const Rotation rotation{at::cat({angles, angles}, 2).cos().to(device),
                              at::cat({-angles, angles}, 2).sin().to(device), Pairing::halves,
                              gains.to(device)};
      const auto ours = [&](const Tensors& in) {
        const Tensors parts = split_views(in[0], {2 * width, width});
        const Heads heads =
            heads_of({{parts[0]}, {parts[1]}, {parts[1], Norm{false, 1e-2, GetParam()}}}, width, rotation);
        return Tensors{heads.query, heads.key, heads.value, heads_of({{parts[0]}}, width, rotation).query};
      };
      expect_agreement({normal({7, 3 * width})}, device, ours, exact);
    }
  }
}

TEST_P(Pointwise, AWideNormOfAnUpdateMayPassHalfRange) {
  for (const NormScale scale : {NormScale::weight, NormScale::one_plus_weight}) {
    for (const at::Device device : {at::Device(gpu), at::Device(at::kCPU)}) {
      const at::Tensor weight = normal({72}).index_fill(0, at::tensor({std::int64_t{1}}), 6e4);
      const auto ours = [&](const Tensors& in) {
        const Norm norm{false, 1e-2, GetParam(), weight.to(device), {}, scale};
        return Tensors{Residual(in[0]).add_wide_norm(in[1], norm).sum()};
      };
      const auto exact = [&](const Tensors& in) {
        return Tensors{in[0] + exact_rms(in[1], 1e-2) *
                                   (weight.to(at::kDouble) + (scale == NormScale::weight ? 0 : 1))};
      };
      expect_agreement({normal({9, 72}, at::kFloat), 300 * normal({9, 72})}, device, ours, exact);
    }
  }
}

TEST_P(Pointwise, PartsOfAProductGetTheirGradientsWhetherUsedOnceTwiceOrNever) {
  const std::vector<std::int64_t> columns = {5, 24, 24, 24, 3};
  const auto ours = [&](const Tensors& in) {
    const Tensors parts = split_views(in[0], columns);
    return Tensors{gated_silu_after(parts[0], parts[1], parts[2]), gated_silu(parts[3], parts[2])};
  };
  expect_agreement({normal({2, 5, 80})}, gpu, ours, [&](const Tensors& in) {
    const Tensors parts = in[0].split_with_sizes(columns, 2);
    return Tensors{at::cat({parts[0], at::silu(parts[1]) * parts[2]}, 2), at::silu(parts[3]) * parts[2]};
  });
}

TEST_P(Pointwise, AProductsGradientIsWrittenInPlace) {
  const at::Tensor product = on_gpu({64, 1024}, GetParam()).requires_grad_();
  const Tensors parts = split_views(product, {512, 512});
  const at::Tensor output = gated_silu(parts[0], parts[1]);
  const at::Tensor seed = at::ones_like(output);
  const std::int64_t before = live();
  at::accelerator::resetPeakStats(0);
  torch::autograd::grad({output}, {product}, {seed});
  EXPECT_EQ(at::accelerator::getDeviceStats(0).allocated_bytes[0].peak - before, product.nbytes());
}

}  // namespace
}  // namespace halftune
