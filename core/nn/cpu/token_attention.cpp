#include "nn/cpu/token_attention.h"

#include <array>
#include <cmath>
#include <vector>

namespace halftune {
namespace {

MatrixRows of_key_head(MatrixRows first, std::int64_t head) {
  first.data =
      static_cast<const char*>(first.data) + head * first.width * (first.type == Precision::fp32 ? 4 : 2);
  return first;
}

}  // namespace

void attend_to_share(const TokenAttention& attention, std::int64_t share) {
  const std::int64_t width = attention.keys.width;
  const Stretch own = attention.seen.piece(share, TokenAttention::keys_in_a_share);
  const std::int64_t first = own.first % attention.ring;
  const Stretch before_end{first, std::min(own.count, attention.ring - first)};
  const Stretch from_start{0, own.count - before_end.count};
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  for (std::int64_t head = 0; head < attention.heads; ++head) {
    const std::int64_t key_head = head / (attention.heads / attention.key_heads);
    const MatrixRows keys = of_key_head(attention.keys, key_head);
    const MatrixRows values = of_key_head(attention.values, key_head);
    const float* query = attention.queries + head * width;
    std::array<float, TokenAttention::keys_in_a_share> scores{};
    add_row_products(keys, before_end, query, scale, scores.data());
    add_row_products(keys, from_start, query, scale, scores.data() + before_end.count);
    float* result = attention.shares + (share * attention.heads + head) * (width + 2);
    result[width] = peak_of(scores.data(), own.count);
    result[width + 1] = exponentiate(scores.data(), own.count, result[width], 1);
    std::fill_n(result, width, 0.0F);
    add_weighted_rows(values, before_end, scores.data(), result);
    add_weighted_rows(values, from_start, scores.data() + before_end.count, result);
  }
}

void merge_shares(const TokenAttention& attention, float* output) {
  const std::int64_t width = attention.keys.width;
  const std::int64_t count = attention.share_count();
  const std::int64_t step = attention.heads * (width + 2);
  std::vector<float> weights(count);
  std::fill_n(output, attention.heads * width, 0.0F);
  for (std::int64_t head = 0; head < attention.heads; ++head) {
    const float* shares = attention.shares + head * (width + 2);
    for (std::int64_t share = 0; share < count; ++share) weights[share] = shares[share * step + width];
    exponentiate(weights.data(), count, peak_of(weights.data(), count), 1);
    float mass = 0;
    for (std::int64_t share = 0; share < count; ++share)
      mass += weights[share] * shares[share * step + width + 1];
    for (float& weight : weights) weight /= mass;
    add_weighted_rows({shares, width, step}, {0, count}, weights.data(), output + head * width);
  }
}

}  // namespace halftune
