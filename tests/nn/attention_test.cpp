#include "nn/ops/attention.h"

#include <limits>

#include "nn/noise.h"
#include "nn/ops/zero_keys.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

constexpr std::int64_t attention_heads = 3;

at::Tensor attention_by_definition(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  const auto by_head = [](const at::Tensor& tokens) {
    return tokens.unflatten(2, {attention_heads, -1}).transpose(1, 2);
  };
  const at::Tensor scores = by_head(query).matmul(by_head(key).mT()) / std::sqrt(by_head(query).size(3));
  return scores.softmax(3).matmul(by_head(value)).transpose(1, 2).flatten(2);
}

at::Tensor our_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  return attention_product(query, key, value, attention_heads);
}

// The output, and the gradients of the three operands. `given` also holds the output's gradient.
template <typename Attend>
std::vector<at::Tensor> attention_results(std::vector<at::Tensor> given, at::ScalarType dtype,
                                          const Attend& attend) {
  for (at::Tensor& tensor : given) tensor = tensor.to(dtype, false, /*copy=*/true).requires_grad_();
  const at::Tensor output = attend(given[0], given[1], given[2]);
  output.backward(given[3].detach());
  return {output.detach(), given[0].grad(), given[1].grad(), given[2].grad()};
}

TEST(Attention, IsItsDefinitionRoundedOnceAtEveryWidthAndAwkwardLengths) {
  for (const auto& [queries, keys, width] : std::vector<std::array<std::int64_t, 3>>{
           {1, 2, 8}, {131, 77, 40}, {50, 301, 64}, {203, 203, 80}, {49, 97, 160}, {20, 20, 12}}) {
    for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
      std::vector<at::Tensor> given;
      for (const std::int64_t tokens : {queries, keys, keys, queries})
        given.push_back((1.5 * normal_noise({2, tokens, attention_heads * width}, given.size())).to(dtype));
      const auto actual = attention_results(given, dtype, our_attention);
      const auto expected = attention_results(given, at::kDouble, attention_by_definition);
      for (std::size_t index = 0; index < actual.size(); ++index) {
        const double rounding = relative_error(expected[index].to(dtype), expected[index]);
        EXPECT_LT(relative_error(actual[index], expected[index]), rounding + 3e-6)
            << "result " << index << " at width " << width << " in " << dtype;
      }
    }
  }
}

TEST(Attention, InBf16ProductsErrsAtMostTwiceAsMuchAsLibTorch) {
  const auto fused = [](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
    const auto by_head = [](const at::Tensor& tokens) {
      return tokens.unflatten(2, {attention_heads, -1}).transpose(1, 2);
    };
    return at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value))
        .transpose(1, 2)
        .flatten(2);
  };
  std::vector<at::Tensor> given;
  for (const std::int64_t tokens : {203, 131, 131, 203})
    given.push_back((1.5 * normal_noise({2, tokens, attention_heads * 128}, given.size())).to(at::kBFloat16));
  const auto actual = attention_results(given, at::kBFloat16, our_attention);
  const auto theirs = attention_results(given, at::kBFloat16, fused);
  const auto exact = attention_results(given, at::kDouble, attention_by_definition);
  for (std::size_t index = 0; index < actual.size(); ++index)
    EXPECT_LT(relative_error(actual[index], exact[index]), 2 * relative_error(theirs[index], exact[index]))
        << index;
}

TEST(Attention, OfPackedTextsInBf16ProductsErrsAtMostTwiceAsMuchAsLibTorch) {
  const AttentionReach reach{.lengths = {1, 151, 45}, .window = 70};
  at::Tensor mask = at::block_diag({at::ones({1, 1}), at::ones({151, 151}), at::ones({45, 45})});
  mask = mask.tril().triu(1 - reach.window).to(at::kBool);
  const auto ours = [&](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
    return causal_attention(query, key, value, reach);
  };
  const auto fused = [&](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
    const auto by_head = [](const at::Tensor& tokens) { return tokens.transpose(0, 1).unsqueeze(0); };
    return at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), mask, 0, false, {},
                                            /*enable_gqa=*/true)
        .squeeze(0)
        .transpose(0, 1);
  };
  std::vector<at::Tensor> given;
  for (const std::int64_t heads : {6, 2, 2, 6})
    given.push_back((1.5 * normal_noise({197, heads, 72}, given.size())).to(at::kBFloat16));
  const auto actual = attention_results(given, at::kBFloat16, ours);
  const auto theirs = attention_results(given, at::kBFloat16, fused);
  const auto exact = attention_results(given, at::kDouble, fused);
  for (std::size_t index = 0; index < actual.size(); ++index)
    EXPECT_LT(relative_error(actual[index], exact[index]), 2 * relative_error(theirs[index], exact[index]))
        << index;
}

TEST(Attention, KeysOfZerosDrawAsMuchAsIfTheyWereThere) {
  constexpr std::int64_t zeros = 190;
  const auto ours = [](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
    return attention_with_zero_keys(query, key, value, attention_heads, zeros);
  };
  const auto padded = [](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
    const auto whole = [](const at::Tensor& rows) { return at::constant_pad_nd(rows, {0, 0, 0, zeros}); };
    return attention_by_definition(query, whole(key), whole(value));
  };
  for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
    std::vector<at::Tensor> given;
    for (const std::int64_t tokens : {203, 21, 21, 203})
      given.push_back((1.5 * normal_noise({2, tokens, attention_heads * 128}, given.size())).to(dtype));
    const auto actual = attention_results(given, dtype, ours);
    const auto exact = attention_results(given, at::kDouble, padded);
    for (std::size_t index = 0; index < actual.size(); ++index) {
      const double rounding = relative_error(exact[index].to(dtype), exact[index]);
      EXPECT_LT(relative_error(actual[index], exact[index]), 2 * rounding + 3e-6) << index << " in " << dtype;
    }
  }
}

TEST(Attention, ScoresFarBeyondHalfPrecisionChooseOneKey) {
  const at::Tensor tokens = (300 * normal_noise({1, 200, attention_heads * 64}, 1)).to(at::kHalf);
  const at::Tensor values = normal_noise(tokens.sizes(), 2).to(at::kHalf);
  EXPECT_TRUE(at::equal(our_attention(tokens, tokens, values), values));
}

TEST(Attention, AnOverflowIsNeverHidden) {
  for (std::size_t overflowed = 0; overflowed < 4; ++overflowed) {
    std::vector<at::Tensor> given;
    while (given.size() < 4) given.push_back(normal_noise({1, 100, attention_heads * 40}, given.size()));
    given[overflowed][0][7][3] = std::numeric_limits<float>::infinity();
    const auto results = attention_results(given, at::kHalf, our_attention);
    EXPECT_EQ(results[0].isfinite().all().item<bool>(), overflowed == 3);
    EXPECT_FALSE(results[1].isfinite().all().item<bool>());
  }
}

}  // namespace
}  // namespace halftune
