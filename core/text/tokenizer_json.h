#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

#include "text/bpe_lists.h"

namespace halftune {

// What a tokenizer.json says.
struct TokenizerDescription {  // NOLINT(bugprone-exception-escape): the JSON library's destructor allocates
  nlohmann::json parts;        // with an empty model.vocab and model.merges
  BpeLists lists;
};

// Throws InputError, with no path in it.
TokenizerDescription parse_tokenizer_json(std::string_view text);

}  // namespace halftune
