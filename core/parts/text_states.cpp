#include "parts/text_states.h"

#include <ATen/ATen.h>

#include "nn/trace.h"
#include "parts/rope.h"

namespace halftune {

TextStates::TextStates(const Weights& weights, const LanguageConfig& config, std::vector<std::int64_t> taps,
                       bool final_norm)
    : weights_(weights), config_(config), taps_(std::move(taps)), final_norm_(final_norm) {
  // A model's inventory is taken on the meta device.
  if (!weights.options().device().is_meta() || is_tracing()) return;
  (weights / "embed_tokens").get("weight", {config.vocabulary, config.width});
  for (std::size_t index = 0; index < config.blocks.size(); ++index) block(weights, index);
  if (final_norm) (weights / "norm").get("weight", {config.width});
}

DecoderBlock TextStates::block(const Weights& weights, std::size_t index) const {
  return {weights / "layers" / index, config_, index};
}

// Each text has products of its own, since their rounding depends on the number of rows.
Tensors TextStates::operator()(const std::vector<std::vector<std::int64_t>>& texts, const Pass& pass,
                               const Padding& padding) const {
  const at::TensorOptions planned = weights_.options();
  const at::TensorOptions kept = planned.dtype() == at::kBFloat16 ? planned : planned.dtype(at::kFloat);
  struct Reading {
    at::Tensor sum;
    TokenPlaces places;
    at::Tensor states;
  };
  std::vector<Reading> readings;
  Tensors results;
  for (std::vector<std::int64_t> ids : texts) {
    const std::int64_t length = std::ssize(ids);
    const std::int64_t padded = padding.to ? std::max(length, padding.to(length)) : length;
    results.push_back(at::zeros({padded, std::ssize(taps_), config_.width}, kept));
    if (length == 0) continue;
    ids.resize(padded, padding.id);
    const at::Tensor rows =
        (weights_ / "embed_tokens").get_rows("weight", {config_.vocabulary, config_.width}, ids);
    const Rotation rotation =
        block_rotations(rope_angles(config_, {padded}), config_, planned.device()).front();
    if (padding.position) {
      const Rotation of_pads =
          block_rotations(rope_angles(config_, {1}, *padding.position), config_, planned.device()).front();
      rotation.cosines.slice(0, length).copy_(of_pads.cosines);
      rotation.sines.slice(0, length).copy_(of_pads.sines);
    }
    const TokenPlaces places{
        .lengths = {length}, .rotation = rotation, .pads = padded - length, .keeps_range = true};
    readings.push_back({rows.to(planned.device()), places, results.back()});
  }

  const auto apply = [&](const auto& layer) {
    for (Reading& reading : readings) reading.sum = layer(reading);
  };
  // To a trace, the first block stands for all, since each is gone before the next comes.
  const std::size_t blocks = is_tracing() ? 1 : config_.blocks.size();
  for (std::size_t done = 0; done <= blocks && !readings.empty(); ++done) {
    if (done > 0) {
      apply([&, layer = block(weights_.streamed(), done - 1)](const Reading& text) {
        return layer(text.sum, text.places, pass, {}, {}).front();
      });
    }
    if (final_norm_ && done == blocks) {
      const RmsNorm norm(weights_.streamed() / "norm", config_.width, config_.norm_epsilon);
      apply([&](const Reading& text) { return norm(text.sum, pass); });
    }
    for (std::int64_t tap = 0; tap < std::ssize(taps_); ++tap) {
      if (std::cmp_not_equal(taps_[tap], done)) continue;
      for (const Reading& reading : readings) reading.states.select(1, tap).copy_(reading.sum);
    }
  }
  return results;
}

}  // namespace halftune
