#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <string>

#include "base/files.h"
#include "formats/language_config.h"

// A decoder's config.json, as transformers writes it. The readers throw InputError, with no path in it, and
// the JSON library's errors.
namespace halftune {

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
  bool reads_partial_rotation = false;
  bool multimodal_ties = false;  // the default of tie_word_embeddings beside a text_config

  // For a family that is more than the plain decoder. All are optional.
  nlohmann::json defaults = nlohmann::json::object();  // of absent keys
  // Reads the rest, and each attention's rope.
  std::function<void(const nlohmann::json& text, LanguageConfig&)> refine;
  std::string own_keys;  // which that reads or which are harmless, with spaces between
};

// The text_config of a multimodal model, or else the whole.
const nlohmann::json& text_config_of(const nlohmann::json& config);

bool has_experts(const nlohmann::json& config);

// Says what the model is, if its config.json shows that it is quantised, has experts or writes no text.
// Otherwise empty.
std::string unsupported_decoder(const nlohmann::json& config);

LanguageConfig read_language_config(const nlohmann::json& config, const DecoderTraits& traits);
// The warnings of keys that are passed over.
std::vector<std::string> review_language_config(const fs::path& path, const nlohmann::json& config,
                                                const DecoderTraits& traits);

// The rest is for a family's `refine`. Null stands for absent in these files.
template <typename Value>
Value stated(const nlohmann::json& config, const char* key, const Value& otherwise) {
  return config.contains(key) && !config[key].is_null() ? config[key].get<Value>() : otherwise;
}
double stated_positive(const nlohmann::json& config, const char* key, double otherwise = 0);
std::int64_t stated_count(const nlohmann::json& config, const char* key, std::int64_t otherwise = 0,
                          std::int64_t most = 1 << 27);

// For each block, whether layer_types calls it full_attention and not `other`. Without that key, the last of
// every `period` is.
std::vector<bool> full_attention_blocks(const nlohmann::json& config, const std::string& other,
                                        std::int64_t period);

// From rope_parameters, and the older keys that it has replaced.
RopeConfig read_rope(const nlohmann::json& config);

}  // namespace halftune
