#include "parts/text_states.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/ops/cross_entropy.h"
#include "parts/rope.h"

namespace halftune {

TextStates::TextStates(const Weights& weights, const LanguageConfig& config, std::vector<std::int64_t> taps,
                       bool final_norm)
    : config_(config),
      taps_(std::move(taps)),
      embeddings_((weights / "embed_tokens").get("weight", {config.vocabulary, config.width})) {
  for (const std::int64_t window : config.windows)
    blocks_.emplace_back(weights.block("layers", blocks_.size()), config, window, /*keeps_range=*/true);
  if (final_norm) norm_.emplace(weights / "norm", config.width, config.norm_epsilon);
}

Tensors TextStates::operator()(const std::vector<std::vector<std::int64_t>>& texts, const Pass& pass,
                               const Padding& padding) const {
  const at::Device device = embeddings_.device();
  const at::ScalarType dtype = embeddings_.scalar_type() == at::kBFloat16 ? at::kBFloat16 : at::kFloat;
  Tensors results;
  for (std::vector<std::int64_t> ids : texts) {
    const std::int64_t length = std::ssize(ids);
    const std::int64_t padded = padding.to ? std::max(length, padding.to(length)) : length;
    results.push_back(at::zeros({padded, std::ssize(taps_), config_.width}, at::dtype(dtype).device(device)));
    if (length == 0) continue;
    ids.resize(padded, padding.id);
    const DecoderBlock::Places places{{length}, rotation_for(config_, {padded}, 0, device), padded - length};
    if (padding.position) {
      const Rotation of_pads = rotation_for(config_, {1}, *padding.position, device);
      places.rotation.cosines.slice(0, length).copy_(of_pads.cosines);
      places.rotation.sines.slice(0, length).copy_(of_pads.sines);
    }
    at::Tensor sum = embedding(embeddings_, uploaded(at::tensor(ids), device), LowRankUpdate());
    for (std::int64_t done = 0; done <= std::ssize(blocks_); ++done) {
      if (done > 0) sum = blocks_[done - 1](sum, places, pass);
      if (norm_ && done == std::ssize(blocks_)) sum = (*norm_)(sum, pass);
      for (std::int64_t tap = 0; tap < std::ssize(taps_); ++tap) {
        if (taps_[tap] == done) results.back().select(1, tap).copy_(sum);
      }
    }
  }
  return results;
}

}  // namespace halftune
