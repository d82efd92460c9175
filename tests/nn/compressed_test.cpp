#include "nn/storage/compressed.h"

#include <ATen/ATen.h>

#include "nn/inference.h"
#include "nn/noise.h"
#include "nn/ops/token_product.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

class CompressedWeights : public testing::Test {
 protected:
  void SetUp() override {
    if (!CompressedStore::suits(matrix.sizes())) GTEST_SKIP() << "this CPU has no AVX2";
    matrix[0].zero_();
    matrix[1].mul_(1e-30);
    matrix[2][5] = 1e-9;
    matrix[2][191] = -1e-38;
    matrix[3][64] = -0.0;
    matrix[700][0] = 3e4;
  }

  const at::Tensor matrix = (normal_noise({701, 192}, 1) * 0.02).to(at::kBFloat16);
};

TEST_F(CompressedWeights, GiveBackEveryBitInThreeQuartersOfTheBytes) {
  const Store store = CompressedStore::where_it_pays(matrix, at::kBFloat16);
  EXPECT_LT(store->stored_bytes(), 0.77 * static_cast<double>(matrix.nbytes()));
  EXPECT_TRUE(store->values().view(at::kShort).equal(matrix.view(at::kShort)));
  EXPECT_TRUE(store->rows(2, 699)->values().view(at::kShort).equal(matrix.slice(0, 2).view(at::kShort)));
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat})
    EXPECT_TRUE(CompressedStore::where_it_pays(matrix, dtype)->values().equal(matrix.to(dtype)));
}

TEST_F(CompressedWeights, MultiplyATokenAsTheMatrixDoes) {
  const Inference inference;
  const at::Tensor token = normal_noise({1, 192}, 2);
  const at::Tensor product =
      token_product(token, CompressedStore::where_it_pays(matrix, at::kFloat), {}, {}, at::kFloat);
  const at::Tensor wide = matrix.to(at::kDouble).t();
  const at::Tensor error = (product - token.to(at::kDouble).mm(wide)).abs();
  EXPECT_TRUE((error <= 1e-6 * token.to(at::kDouble).abs().mm(wide.abs())).all().item<bool>());
}

TEST_F(CompressedWeights, StayPlainWhereManyValuesAreFarBelowTheirRowsPeak) {
  matrix.select(1, 7).fill_(1e6);
  const Store store = CompressedStore::where_it_pays(matrix, at::kBFloat16);
  EXPECT_EQ(CompressedStore::of(store), nullptr);
  EXPECT_TRUE(store->values().equal(matrix));
}

}  // namespace
}  // namespace halftune
