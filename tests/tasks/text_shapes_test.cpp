#include "tasks/text/text_shapes.h"

#include <gmock/gmock.h>

#include "base/seeds.h"

namespace halftune {
namespace {

// The padded tokens and targets of a run, as shares of the true ones.
std::pair<double, double> padding_of(const std::vector<TextShape>& batches) {
  const std::vector<TextShape> shapes = common_shapes(batches);
  EXPECT_LE(shapes.size(), 8);
  std::array<double, 4> sums{};
  for (const TextShape& batch : batches) {
    const TextShape shape = cheapest_shape(shapes, batch).value();
    std::ranges::transform(sums, std::array{shape.tokens, batch.tokens, shape.targets, batch.targets},
                           sums.begin(), std::plus());
  }
  return {sums[0] / sums[1], sums[2] / sums[3]};
}

std::vector<TextShape> drawn_batches(const std::function<TextShape(double)>& of_draw) {
  Random random(1);
  std::vector<TextShape> batches(2000);
  for (TextShape& batch : batches) batch = of_draw(random.uniform());
  return batches;
}

TEST(TextShapes, APackedRunHasOne) {
  const auto shapes = common_shapes(drawn_batches([](double draw) {
    const auto spare = static_cast<std::int64_t>(draw * 30);
    return TextShape{2048 - spare, 2000 - spare, 2 + spare / 3, 700 + spare};
  }));
  ASSERT_EQ(shapes.size(), 1);
  EXPECT_EQ(shapes[0].tokens, 2048);
  EXPECT_EQ(shapes[0].texts, 11);
}

TEST(TextShapes, AFewLongTextsDoNotPadTheManyShortOnes) {
  const auto batches = drawn_batches([](double draw) {
    const auto tokens = static_cast<std::int64_t>(std::min(60 / std::pow(draw, 0.6), 4096.0));
    return TextShape{tokens, tokens - 1, 1, tokens};
  });
  EXPECT_LT(padding_of(batches).first, 1.3);
}

TEST(TextShapes, FewTargetsStayFewBesideABatchOfMany) {
  auto batches = drawn_batches(
      [](double draw) { return TextShape{1024, 60 + static_cast<std::int64_t>(draw * 20), 3, 500}; });
  batches[5].targets = 1000;
  EXPECT_LT(padding_of(batches).second, 1.2);
}

}  // namespace
}  // namespace halftune
