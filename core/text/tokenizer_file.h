#pragma once

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "text/tokenizer_config.h"

namespace halftune {

struct TokenizerFile {
  fs::path path;
  nlohmann::json parts;  // as in a tokenizer.json
};

// Reads the file that transformers would, and changes its parts as the configuration asks. Throws InputError.
TokenizerFile read_tokenizer_file(const fs::path& folder, const TokenizerConfig& config);

}  // namespace halftune
