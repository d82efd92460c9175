#include "nn/ops/heads.h"

#include <ATen/ATen.h>

#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

// Widths with and without a kernel on the CPU, in more rows than one thread takes at a time.
TEST(Heads, AreNormedAndTurnedAsInDouble) {
  constexpr std::int64_t tokens = 131;
  for (const auto& [width, pairing] : {std::pair<std::int64_t, Pairing>(48, Pairing::halves),
                                       {48, Pairing::neighbours},
                                       {24, Pairing::halves},
                                       {22, Pairing::neighbours}}) {
    const std::int64_t side = pairing == Pairing::neighbours ? -1 : -2;
    const at::Tensor angles = normal_noise({tokens, 1, width / 2}, 1);
    const Rotation rotation{at::stack({angles, angles}, side).flatten(2).cos(),
                            at::stack({-angles, angles}, side).flatten(2).sin(), pairing};
    for (const auto& [dtype, tolerance] :
         {std::pair(at::kFloat, 1e-6), {at::kHalf, 1e-3}, {at::kBFloat16, 8e-3}}) {
      const at::Tensor input = normal_noise({2, tokens, 3 * width}, 2).to(dtype).requires_grad_();
      const at::Tensor weight = normal_noise({width}, 3).to(dtype);
      const Projected normed{input, Norm{.epsilon = 0.1, .dtype = dtype, .weight = weight}};
      const at::Tensor query = heads_of({normed, normed, {input}}, width, rotation).query;
      const at::Tensor gradient = normal_noise(query.sizes(), 4).to(dtype);
      query.backward(gradient);

      const at::Tensor exact = input.detach().to(at::kDouble).requires_grad_();
      at::Tensor heads = exact.unflatten(2, {3, width});
      heads = heads * (heads.square().mean(-1, /*keepdim=*/true) + 0.1).rsqrt() * weight;
      const auto pair = (side == -1 ? heads.unflatten(3, {-1, 2}) : heads.unflatten(3, {2, -1})).unbind(side);
      const at::Tensor wanted = at::stack({pair[0] * angles.cos() - pair[1] * angles.sin(),
                                           pair[1] * angles.cos() + pair[0] * angles.sin()},
                                          side)
                                    .flatten(3);
      wanted.backward(gradient.to(at::kDouble));
      EXPECT_LT(((query - wanted).norm() / wanted.norm()).item<double>(), tolerance) << width;
      EXPECT_LT(((input.grad() - exact.grad()).norm() / exact.grad().norm()).item<double>(), tolerance)
          << width;
    }
  }
}

}  // namespace
}  // namespace halftune
