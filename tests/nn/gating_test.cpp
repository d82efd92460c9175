#include "nn/ops/gating.h"

#include <ATen/ATen.h>

#include <limits>
#include <map>

#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

TEST(Gated, AgreesWithLibTorchInDoubleOverTheWholeRange) {
  // An odd count, of more than one thread's piece.
  const at::Tensor gates = at::cat({at::linspace(-120, 120, 40001), at::tensor({-6e4F, 6e4F})});
  const auto results = [&](at::ScalarType dtype, const auto& gating) {
    const at::Tensor gate = gates.to(dtype, false, /*copy=*/true).requires_grad_();
    const at::Tensor value = normal_noise(gates.sizes(), 1).to(dtype).requires_grad_();
    const at::Tensor product = gating(gate, value);
    product.backward(normal_noise(gates.sizes(), 2).to(dtype));
    return at::stack({product.detach(), gate.grad(), value.grad()}).to(at::kDouble);
  };
  const std::map<GateActivation, at::Tensor (*)(const at::Tensor&)> theirs = {
      {GateActivation::silu, at::silu},
      {GateActivation::sigmoid, at::sigmoid},
      {GateActivation::gelu_tanh, [](const at::Tensor& gate) { return at::gelu(gate, "tanh"); }}};
  for (const auto& entry : theirs) {
    const auto ours = [&](const at::Tensor& gate, const at::Tensor& value) {
      return gated(entry.first, gate, value);
    };
    const auto plain = [&](const at::Tensor& gate, const at::Tensor& value) {
      return entry.second(gate) * value;
    };
    EXPECT_TRUE(at::allclose(results(at::kFloat, ours), results(at::kDouble, plain), 1e-5, 1e-6))
        << static_cast<int>(entry.first);
  }
}

TEST(Gated, AnOverflowedGateIsNeverHidden) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const at::Tensor gate =
      at::tensor({infinity, -infinity, std::numeric_limits<float>::quiet_NaN()}).to(at::kHalf);
  for (const GateActivation activation : {GateActivation::silu, GateActivation::gelu_tanh})
    EXPECT_FALSE(gated(activation, gate, at::ones_like(gate)).isfinite().any().item<bool>());
}

TEST(GatedGelu, AgreesWithLibTorchInDoubleOverTheWholeRange) {
  // Rows of an odd width, for more than one thread's piece.
  const at::Tensor gates =
      at::cat({at::linspace(-15, 15, 40038), at::tensor({-6e4F, 6e4F})}).view({2, -1, 35});
  const auto results = [&](at::ScalarType dtype, const auto& gating) {
    const at::Tensor input = at::cat({normal_noise(gates.sizes(), 1), gates}, 2).to(dtype).requires_grad_();
    const at::Tensor product = gating(input);
    product.backward(normal_noise(gates.sizes(), 2).to(dtype));
    return at::cat({product.detach(), input.grad()}, 2).to(at::kDouble);
  };
  const auto plain = [](const at::Tensor& input) {
    return input.chunk(2, 2)[0] * at::gelu(input.chunk(2, 2)[1]);
  };
  EXPECT_TRUE(at::allclose(results(at::kFloat, gated_gelu), results(at::kDouble, plain), 1e-5, 2e-6));
}

TEST(GatedGelu, AnOverflowedGateIsNeverHidden) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const at::Tensor rows =
      at::tensor({1.0F, 1.0F, 1.0F, infinity, -infinity, std::numeric_limits<float>::quiet_NaN()});
  EXPECT_FALSE(gated_gelu(rows.view({1, 6}).to(at::kHalf)).isfinite().any().item<bool>());
}

}  // namespace
}  // namespace halftune
