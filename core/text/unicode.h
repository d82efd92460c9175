#pragma once

#include <string>
#include <string_view>

namespace halftune {

// In NFC and lower case, with one space for each run of white space. Bytes that are not UTF-8 become U+FFFD.
std::string simplify_text(std::string_view text);

// Whether `words` stand in `text` as whole words, once both are simplified.
bool contains_words(std::string_view text, std::string_view words);

}  // namespace halftune
