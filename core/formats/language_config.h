#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/choices.h"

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
  Family family = Family::llama;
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

// Names the architecture, such as "a gemma2 model", if a config.json is of one that cannot be trained.
// Otherwise empty.
std::string unsupported_architecture(const nlohmann::json& config);

// With transformers' defaults. Throws InputError, with no path in it, and the JSON library's errors.
LanguageConfig read_language_config(const nlohmann::json& config);

// Those of its RoPE parameters that read_language_config passes over.
std::vector<std::string> unknown_rope_keys(const nlohmann::json& config);

}  // namespace halftune
