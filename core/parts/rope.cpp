#include "parts/rope.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "device/transfer.h"

namespace halftune {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

// From 0, for a pair that keeps its speed, to 1, for one that is slowed by the whole factor.
double stretched_share(const RopeConfig& rope, double width, double pair, double speed) {
  if (rope.kind == RopeKind::llama3) {
    const double turns = rope.original_length * speed / full_turn;
    if (turns >= rope.fast_turns) return 0;
    return std::min(1.0, (rope.fast_turns - turns) / std::max(rope.fast_turns - rope.slow_turns, 1e-9));
  }
  if (rope.kind != RopeKind::yarn)
    return rope.kind == RopeKind::linear || rope.kind == RopeKind::proportional ? 1 : 0;
  const auto pair_with = [&](double turns) {
    return width / 2 * std::log(rope.original_length / (turns * full_turn)) / std::log(rope.theta);
  };
  const double fast = pair_with(rope.fast_turns);
  const double slow = pair_with(rope.slow_turns);
  const double start = std::max(rope.whole_bounds ? std::floor(fast) : fast, 0.0);
  const double end = std::min(rope.whole_bounds ? std::ceil(slow) : slow, width - 1);
  return std::clamp((pair - start) / (end == start ? 1e-3 : end - start), 0.0, 1.0);
}

// In radians for each position.
at::Tensor pair_speeds(const AttentionConfig& attention, std::int64_t text_length) {
  const RopeConfig& rope = attention.rope;
  const auto width = static_cast<double>(attention.turned_width());
  double theta = rope.theta;
  // By each text's own length. transformers goes by the longest in a batch, so there batching changes a
  // result.
  if (const double excess = static_cast<double>(text_length) / rope.original_length - 1;
      rope.kind == RopeKind::dynamic && excess > 0) {
    theta *= std::pow(1 + rope.factor * excess, width / (width - 2));
  }
  std::vector<float> speeds(attention.turned_width() / 2);
  const double turning =
      rope.kind == RopeKind::proportional ? std::floor(rope.turned_share * width / 2) : width;
  for (double pair = 0; float& speed : speeds) {
    if (pair >= turning) break;
    const double plain = std::pow(theta, -2 * pair / width);
    speed =
        static_cast<float>(std::lerp(plain, plain / rope.factor, stretched_share(rope, width, pair, plain)));
    pair += 1;
  }
  return at::tensor(speeds);
}

// Over the usual 1 / sqrt(head width).
double score_gain(const AttentionConfig& attention) {
  return attention.score_scale ? *attention.score_scale * std::sqrt(static_cast<double>(attention.head_width))
                               : 1;
}

bool has_gains(const AttentionConfig& attention) {
  return attention.rope.query_growth != 0 || std::abs(score_gain(attention) - 1) > 1e-9;
}

at::Tensor query_gains(const AttentionConfig& attention, const at::Tensor& positions) {
  const RopeConfig& rope = attention.rope;
  if (rope.query_growth == 0) return at::full_like(positions, score_gain(attention));
  return ((positions / rope.original_length).floor().log1p() * rope.query_growth + 1) * score_gain(attention);
}

bool turn_alike(const AttentionConfig& one, const AttentionConfig& other) {
  return one.rope == other.rope && one.head_width == other.head_width && one.score_scale == other.score_scale;
}

// The first attention of each way to turn. Its angles, and then any gains, are the next columns of
// rope_angles.
std::vector<const AttentionConfig*> distinct_rotations(const LanguageConfig& config) {
  std::vector<const AttentionConfig*> distinct;
  for (const BlockConfig& block : config.blocks) {
    const AttentionConfig* own = block.attention();
    const auto is_alike = [&](const AttentionConfig* other) { return turn_alike(*own, *other); };
    if (own != nullptr && std::ranges::none_of(distinct, is_alike)) distinct.push_back(own);
  }
  return distinct;
}

}  // namespace

at::Tensor rope_angles(const LanguageConfig& config, const std::vector<std::int64_t>& lengths,
                       std::int64_t first) {
  const std::vector<const AttentionConfig*> distinct = distinct_rotations(config);
  std::vector<at::Tensor> texts;
  texts.reserve(lengths.size());
  for (const std::int64_t length : lengths) {
    if (length == 0) continue;
    const at::Tensor positions = at::arange(first, first + length, at::kFloat).unsqueeze(1);
    std::vector<at::Tensor> columns;
    for (const AttentionConfig* attention : distinct) {
      columns.push_back(positions * pair_speeds(*attention, first + length));
      if (has_gains(*attention)) columns.push_back(query_gains(*attention, positions));
    }
    texts.push_back(at::cat(columns, 1));
  }
  return at::cat(texts).unsqueeze(1);
}

std::vector<Rotation> block_rotations(const at::Tensor& angles, const LanguageConfig& config,
                                      at::Device device) {
  const at::Tensor on_device = uploaded(angles, device);
  std::int64_t column = 0;
  const auto next_columns = [&](std::int64_t count) {
    return on_device.narrow(2, std::exchange(column, column + count), count);
  };
  std::vector<Rotation> rotations(config.blocks.size());
  for (const AttentionConfig* attention : distinct_rotations(config)) {
    const at::Tensor own = next_columns(attention->turned_width() / 2);
    const at::Tensor cosines = own.cos() * attention->rope.amplitude;
    const at::Tensor sines = own.sin() * attention->rope.amplitude;
    Rotation rotation{at::cat({cosines, cosines}, 2), at::cat({-sines, sines}, 2)};
    if (has_gains(*attention)) rotation.query_gains = next_columns(1).contiguous();
    for (std::size_t index = 0; index < rotations.size(); ++index) {
      const AttentionConfig* other = config.blocks[index].attention();
      if (other != nullptr && turn_alike(*attention, *other)) rotations[index] = rotation;
    }
  }
  return rotations;
}

}  // namespace halftune
