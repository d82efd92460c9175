#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/choices.h"
#include "base/files.h"

namespace halftune {

enum class RopeKind { plain, linear, dynamic, yarn, llama3 };
constexpr auto spellings(RopeKind) { return spelled("default", "linear", "dynamic", "yarn", "llama3"); }

// Rotary position embeddings, and how they are stretched over a longer context.
struct RopeConfig {
  RopeKind kind = RopeKind::plain;
  double theta = 10000;
  double factor = 1;
  double original_length = 0;
  // A pair that turns less often in the original length is stretched fully, and one above the other is not.
  double slow_turns = 1;
  double fast_turns = 32;
  bool whole_bounds = true;  // of yarn's ramp
  double amplitude = 1;
};

struct LanguageConfig {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t hidden_width = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t context_length = 0;
  std::vector<std::int64_t> windows;  // for each block, how many tokens one sees; 0: all before it
  double norm_epsilon = 1e-6;
  bool projection_bias = false;  // of queries, keys and values
  bool output_bias = false;
  bool feed_forward_bias = false;
  bool head_norms = false;  // of queries and keys
  bool tied_embeddings = false;
  RopeConfig rope;
};

enum class SlidingWindow { never, always, if_switched_on };

// What a family's class in transformers assumes, and config.json does not say.
struct DecoderTraits {
  std::int64_t positions = 32768;
  std::int64_t head_width = 0;  // 0: the heads share the width
  SlidingWindow window = SlidingWindow::never;
  bool reads_attention_bias = false;
  bool reads_mlp_bias = false;
  bool projection_bias = false;
  bool head_norms = false;
};

// Says what the model is, if its config.json shows that it is quantised or writes no text. Otherwise empty.
std::string unsupported_decoder(const nlohmann::json& config);

// These two throw InputError, with no path in it, and the JSON library's errors.
LanguageConfig read_language_config(const nlohmann::json& config, const DecoderTraits& traits);
// The warnings of keys that are passed over.
std::vector<std::string> review_language_config(const fs::path& path, const nlohmann::json& config);

}  // namespace halftune
