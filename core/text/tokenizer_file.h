#pragma once

#include "base/files.h"
#include "text/tokenizer_config.h"
#include "text/tokenizer_json.h"

namespace halftune {

// The tokenizer.json or tokenizer.model that transformers would read. Throws InputError.
fs::path tokenizer_file_in(const fs::path& folder);

// With its steps changed as the configuration asks. Throws InputError.
TokenizerDescription read_tokenizer_file(const fs::path& path, const TokenizerConfig& config);

}  // namespace halftune
