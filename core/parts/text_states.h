#pragma once

#include "parts/decoder_block.h"

namespace halftune {

// Pads follow the text. They are masked as keys, and keep their states.
struct Padding {
  std::int64_t id = 0;
  std::function<std::int64_t(std::int64_t length)> to;  // the length with them. Unset: there are none.
  std::optional<std::int64_t> position;                 // of them all. Unset: they count on.
};

// How many tokens one call should bring at most, so that their sums and states take 1 GiB in fp32.
inline std::int64_t tokens_per_call(const LanguageConfig& config, std::int64_t taps) {
  return (std::int64_t{1} << 28) / ((taps + 1) * config.width);
}

// A language model as a text encoder, which gives some of its hidden states. It holds no weights: each call
// reads one block at a time, so a call should bring many texts.
class TextStates {
 public:
  // Tap n is the output of n blocks. The final norm applies to that of the configuration's last block.
  TextStates(const Weights& weights, const LanguageConfig& config, std::vector<std::int64_t> taps,
             bool final_norm);

  // For each text, [tokens, taps, width] on the device: bf16 from a bf16 encoder, and otherwise fp32. They do
  // not depend on the other texts. Those of a text with no tokens are zero.
  Tensors operator()(const std::vector<std::vector<std::int64_t>>& texts, const Pass& pass,
                     const Padding& padding = {}) const;

 private:
  DecoderBlock block(const Weights& weights, std::size_t index) const;

  Weights weights_;
  LanguageConfig config_;
  std::vector<std::int64_t> taps_;
  bool final_norm_;
};

}  // namespace halftune
