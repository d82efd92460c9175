#include "nn/cpu/byte_codes.h"

#include "nn/noise.h"
#include "tests/support/tensors.h"
#include "train/optimizers/optimizers.h"

namespace halftune {
namespace {

TEST(ByteCodes, EachValueGetsTheCodeThatASearchFinds) {
  for (const bool with_sign : {false, true}) {
    const at::Tensor levels = byte_levels(with_sign);
    const at::Tensor borders = (levels.slice(0, 0, -1) + levels.slice(0, 1)) / 2;
    const at::Tensor spread = normal_noise({100'000}, 1) * (4 * normal_noise({100'000}, 2) - 8).exp();
    const at::Tensor values =
        at::cat({levels, borders, borders.nextafter(at::ones({})), spread.clamp(with_sign ? -1 : 0, 1)});
    const ByteCodes coder({levels.const_data_ptr<float>(), 256});
    const at::Tensor codes = at::empty_like(values, at::kByte);
    const std::span all(values.data_ptr<float>(), values.numel());
    EXPECT_EQ(coder.encode(all, codes.data_ptr<std::uint8_t>()), 1);
    EXPECT_TRUE(codes.to(at::kLong).equal(at::bucketize(values, borders)));

    values.zero_();
    EXPECT_EQ(coder.encode(all, codes.data_ptr<std::uint8_t>()), 0);
    coder.decode(codes.const_data_ptr<std::uint8_t>(), 1, all);
    EXPECT_FALSE(values.any().item<bool>());
  }
}

TEST(AllFinite, FindsOneBadValueAnywhereInAnyDtype) {
  for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
    EXPECT_TRUE(all_finite(at::ones({70'001}, dtype)));
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
      for (const std::int64_t place : {0, 40'001, 70'000}) {
        const at::Tensor values = at::ones({70'001}, dtype);
        values[place] = bad;
        EXPECT_FALSE(all_finite(values)) << dtype << " " << bad << " " << place;
      }
    }
  }
}

}  // namespace
}  // namespace halftune
