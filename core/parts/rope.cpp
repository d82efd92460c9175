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
  if (rope.kind != RopeKind::yarn) return rope.kind == RopeKind::linear ? 1 : 0;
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
at::Tensor pair_speeds(const LanguageConfig& config, std::int64_t text_length) {
  const RopeConfig& rope = config.first_attention().rope;
  const auto width = static_cast<double>(config.first_attention().head_width);
  double theta = rope.theta;
  // By each text's own length. transformers goes by the longest in a batch, so there batching changes a
  // result.
  if (const double excess = static_cast<double>(text_length) / rope.original_length - 1;
      rope.kind == RopeKind::dynamic && excess > 0) {
    theta *= std::pow(1 + rope.factor * excess, width / (width - 2));
  }
  std::vector<float> speeds(config.first_attention().head_width / 2);
  for (double pair = 0; float& speed : speeds) {
    const double plain = std::pow(theta, -2 * pair / width);
    speed =
        static_cast<float>(std::lerp(plain, plain / rope.factor, stretched_share(rope, width, pair, plain)));
    pair += 1;
  }
  return at::tensor(speeds);
}

}  // namespace

at::Tensor rope_angles(const LanguageConfig& config, const std::vector<std::int64_t>& lengths,
                       std::int64_t first) {
  std::vector<at::Tensor> texts;
  texts.reserve(lengths.size());
  for (const std::int64_t length : lengths) {
    if (length == 0) continue;
    texts.push_back(at::arange(first, first + length, at::kFloat).outer(pair_speeds(config, first + length)));
  }
  return at::cat(texts).unsqueeze(1);
}

Rotation rotation_by(const at::Tensor& angles, const LanguageConfig& config, at::Device device) {
  const at::Tensor on_device = uploaded(angles, device);
  const at::Tensor cosines = on_device.cos() * config.first_attention().rope.amplitude;
  const at::Tensor sines = on_device.sin() * config.first_attention().rope.amplitude;
  return {at::cat({cosines, cosines}, 2), at::cat({-sines, sines}, 2)};
}

}  // namespace halftune
