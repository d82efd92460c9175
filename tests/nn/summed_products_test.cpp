#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <limits>

#include "nn/cpu/processor.h"
#include "nn/noise.h"
#include "nn/ops/products.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

// Small whole numbers make every sum exact in any order, so that only the last rounding is left.
at::Tensor whole_numbers(at::IntArrayRef shape, std::uint64_t seed) {
  return (normal_noise(shape, seed) * 6).round();
}

TEST(SummedProducts, RoundsTheExactSumOnceWhateverTheShapeAndLayout) {
  for (const auto& [rows, depth, columns] : {std::array<std::int64_t, 3>{1, 1, 1},
                                             {1, 77, 130},
                                             {7, 5, 3},
                                             {125, 385, 65},
                                             {530, 16, 17},
                                             {11, 1000, 200}}) {
    for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) {
      const at::Tensor left = whole_numbers({rows, depth}, 1);
      const at::Tensor right = whole_numbers({depth, columns}, 2).to(dtype);
      const Factors update{whole_numbers({rows, 3}, 3), whole_numbers({columns, 3}, 4).t(), 0.5};
      const at::Tensor bias = whole_numbers({columns}, 5).to(dtype);
      const at::Tensor exact = left.mm(right.to(at::kFloat)) + 0.5 * update.left.mm(update.right) + bias;
      for (const at::Tensor& layout :
           {right, right.t().contiguous().t(), at::stack({right, right}, 2).select(2, 0)}) {
        for (const at::ScalarType result : {dtype, at::kFloat}) {
          EXPECT_TRUE(summed_products({{left, layout}, update}, bias, result).equal(exact.to(result)))
              << rows << " x " << depth << " x " << columns << " in " << dtype << " to " << result;
        }
      }
    }
  }
}

TEST(SummedProducts, MultipliesBf16AsItIsWhereTheCpuCan) {
  if (!paired_products_run()) GTEST_SKIP() << "this CPU has no bf16 products";
  for (const auto& [rows, depth, columns] :
       {std::array<std::int64_t, 3>{1, 1, 1}, {5, 77, 130}, {8, 769, 47}, {1040, 16, 273}, {15, 1600, 20}}) {
    const at::Tensor left = whole_numbers({rows, depth}, 1);
    const at::Tensor right = whole_numbers({depth, columns}, 2);
    const Factors update{whole_numbers({rows, 3}, 3).to(at::kBFloat16), whole_numbers({columns, 3}, 4).t(),
                         0.5};
    const at::Tensor exact = left.mm(right) + 0.5 * update.left.to(at::kFloat).mm(update.right);
    for (const at::Tensor& layout : {right, right.t().contiguous().t()}) {
      const std::vector<Factors> terms = {{left.to(at::kBFloat16), layout.to(at::kBFloat16)}, update};
      for (const at::ScalarType result : {at::kBFloat16, at::kFloat})
        EXPECT_TRUE(summed_products(terms, {}, result).equal(exact.to(result)))
            << rows << " x " << depth << " x " << columns;
    }
  }
}

TEST(SummedProducts, OverflowAndNanReachTheResult) {
  const at::Tensor left = at::tensor({70000.0F, std::numeric_limits<float>::quiet_NaN(), 1.0F}).unsqueeze(1);
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) {
    const at::Tensor column = summed_products({{left, at::ones({1, 9}, dtype)}}, {}, dtype).select(1, 8);
    EXPECT_TRUE(at::allclose(column, left.squeeze(1).to(dtype), 0, 0, /*equal_nan=*/true));
  }
}

TEST(SummedProducts, ThreadsShareTheWorkWithoutChangingItFromRunToRun) {
  const std::vector<Factors> terms = {
      {normal_noise({300, 500}, 1), normal_noise({500, 333}, 2).to(at::kHalf)}};
  const int usual = at::get_num_threads();
  at::set_num_threads(3);
  const at::Tensor first = summed_products(terms, {}, at::kFloat);
  EXPECT_TRUE(first.equal(summed_products(terms, {}, at::kFloat)));
  at::set_num_threads(usual);
  EXPECT_TRUE(at::allclose(first, terms[0].left.mm(terms[0].right.to(at::kFloat)), 1e-4, 1e-4));
}

}  // namespace
}  // namespace halftune
