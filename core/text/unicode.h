#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/utf8.h"
#include "text/aligned_text.h"

namespace halftune {

std::string utf8_of(char32_t code);
bool is_white_space(char32_t code);

// What \w matches by Unicode's rules for regular expressions.
bool is_word_character(char32_t code);

// Both put U+FFFD for bytes that are not UTF-8.
std::string repaired_utf8(std::string_view bytes);
AlignedText aligned_utf8(std::string_view bytes);

AlignedText in_nfc(const AlignedText& text);

// In NFC and lower case, with one space for each run of white space. Bytes that are not UTF-8 become U+FFFD.
std::string simplify_text(std::string_view text);

// Whether `words` stand in `text` as whole words, once both are simplified.
bool contains_words(std::string_view text, std::string_view words);

}  // namespace halftune
