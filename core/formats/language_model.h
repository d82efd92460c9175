#pragma once

#include "formats/language_config.h"
#include "formats/safetensors.h"

namespace halftune {

struct DecoderTraits;

// Those of a transformers folder that hold its tokenizer and chat template. Any may be absent.
inline constexpr std::array tokenizer_file_names = {"tokenizer_config.json",
                                                    "special_tokens_map.json",
                                                    "added_tokens.json",
                                                    "chat_template.jinja",
                                                    "chat_template.json",
                                                    "additional_chat_templates/tool_use.jinja",
                                                    "tokenizer.json",
                                                    "tokenizer.model",
                                                    "vocab.json",
                                                    "merges.txt"};

// Those with which a multimodal model reads its other media. Any may be absent.
inline constexpr std::array processor_file_names = {"processor_config.json", "preprocessor_config.json",
                                                    "video_preprocessor_config.json"};

// A transformers folder, as mapped tensors under their plain names (decoder_names.h).
struct StoredLanguageModel {
  fs::path folder;
  LanguageConfig config;
  TensorTable tensors;
  TensorTable passed_over;                          // which only a merged folder needs
  std::map<std::string, std::string> stored_names;  // of both, in its files
  bool multimodal = false;
  std::vector<std::int64_t> stop_ids;  // that its configuration gives for the end of a text
  std::vector<std::string> warnings;
  bool head_overrules_config = false;  // which calls it tied

  std::int64_t parameters() const;
};

// A model may be named by its folder, or by its configuration or weights.
fs::path transformers_folder(const fs::path& path);

// Whether the path is a transformers folder, or its configuration or weights. Of any architecture.
bool is_transformers_model(const fs::path& path);

// Throws InputError.
StoredLanguageModel open_language_model(const fs::path& folder, const DecoderTraits& traits);

}  // namespace halftune
