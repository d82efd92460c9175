#pragma once

#include <string_view>

#include "text/tokenizer_json.h"

// transformers does not encode with a tokenizer.model. It makes the parts of a tokenizer.json of it, which
// treat spaces and special tokens differently, and so does this.
namespace halftune {

// The "model" and "added_tokens" in the bytes of a tokenizer.model. Throws InputError, with no path in it.
TokenizerDescription parse_sentencepiece(std::string_view bytes);

}  // namespace halftune
