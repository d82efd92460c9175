#include "nn/ops/cross_entropy.h"

#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

// The last panel is ragged, and the targets lie at the panels' edges.
const at::Tensor& edge_targets() {
  static const at::Tensor targets = at::tensor({0, 127, -1, 128, 700, 642, 255}, at::kLong);
  return targets;
}

// The losses, and the states' gradient.
template <typename Losses>
std::array<at::Tensor, 2> entropy_results(at::ScalarType stored, at::ScalarType dtype,
                                          const Losses& losses_of) {
  const at::Tensor states = normal_noise({7, 130}, 1).to(stored).to(dtype).requires_grad_();
  const at::Tensor losses = losses_of(states, (0.3 * normal_noise({701, 130}, 2)).to(stored).to(dtype));
  losses.backward(normal_noise({7}, 3).to(losses.scalar_type()));
  return {losses.detach(), states.grad()};
}

TEST(CrossEntropy, IsLibTorchsInFp32AndErrsLessThanItInBf16) {
  for (const double cap : {0.0, 5.0}) {
    const auto ours = [&](const at::Tensor& states, const at::Tensor& weight) {
      return cross_entropies(states, weight, edge_targets(), {}, cap);
    };
    const auto theirs = [&](const at::Tensor& states, const at::Tensor& weight) {
      const at::Tensor logits = states.mm(weight.t()).to(at::kDouble);
      return at::cross_entropy_loss(cap > 0 ? (logits / cap).tanh() * cap : logits, edge_targets(), {},
                                    at::Reduction::None, /*ignore_index=*/-1);
    };
    for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
      const auto exact = entropy_results(dtype, at::kDouble, theirs);
      const auto actual = entropy_results(dtype, dtype, ours);
      const auto rounded = entropy_results(dtype, dtype, theirs);
      for (std::size_t index = 0; index < exact.size(); ++index) {
        const double allowed = dtype == at::kFloat ? 3e-6 : relative_error(rounded[index], exact[index]);
        EXPECT_LT(relative_error(actual[index], exact[index]), allowed) << index << " in " << dtype << cap;
      }
    }
  }
}

TEST(CrossEntropy, ALogitThatIsNotFiniteIsSeenInTheLoss) {
  for (const double value : {std::nan(""), HUGE_VAL}) {
    const at::Tensor weight = normal_noise({701, 16}, 2);
    weight[300].fill_(value);
    const at::Tensor losses = cross_entropies(at::ones({2, 16}), weight, at::tensor({1, 700}, at::kLong));
    EXPECT_FALSE(losses.isfinite().any().item<bool>()) << value;
  }
}

}  // namespace
}  // namespace halftune
