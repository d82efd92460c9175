#pragma once

#include "formats/gguf.h"
#include "formats/language_config.h"

namespace halftune {

// Whether llama.cpp divides each pair's speed of rotation by a value of the tensor rope_freqs.
enum class RopeFactors { unread, optional, required };

// What tells one of llama.cpp's architectures from another.
struct GgufArchitecture {
  std::string name;
  bool rotates_neighbours = false;  // where transformers pairs the two halves of a head
  RopeFactors rope_factors = RopeFactors::unread;
  bool reads_output_bias = false;
  bool reads_windows = false;
  // Of a block's modules, where they are not the usual ones.
  std::map<std::string, std::string> module_names;
  // Its tokenizer.ggml.model for a vocabulary of pieces, if that is to be merged by rank and not by score.
  std::string ranked_pieces;
  std::set<std::string> shown_tokens;  // special ones that a server must find in a reply
  // Its own metadata, without its name before the keys. Throws InputError for a model that it cannot hold.
  std::function<GgufMetadata(const LanguageConfig&)> own_keys = [](const LanguageConfig&) {
    return GgufMetadata();
  };
  // If set, llama.cpp scales attention's scores by this, whatever the model's scale is.
  std::function<double(const LanguageConfig&)> fixed_score_scale;
  // If set, Ollama ignores any template and writes conversations with a renderer of its own. This names the
  // one that ends a prompt as the given one ends. Empty: its default does.
  std::function<std::string(const std::string& prompt)> ollama_renderer;
};

// Set to 1, it takes YaRN's usual amplitude away, in the architectures that read it.
inline constexpr const char* yarn_cancelled_key = "rope.scaling.yarn_log_multiplier";

inline GgufValue gguf_size(std::int64_t size) { return static_cast<std::uint32_t>(size); }

// Attention that sees all earlier tokens.
bool is_full_attention(const BlockConfig& block);

// That of the first such block, or else the first of any kind.
const AttentionConfig& full_attention(const LanguageConfig& config);

// Every block of that number has full attention, and no other. Throws InputError if there is no such number.
std::int64_t full_attention_period(const LanguageConfig& config);

// `what` is a trait of the model.
[[noreturn]] void refuse_for_gguf(const std::string& what);

}  // namespace halftune
