#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace halftune {

inline constexpr char32_t replacement_character = 0xFFFD;
inline constexpr std::string_view replacement_in_utf8 = "\uFFFD";

constexpr bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

inline std::ptrdiff_t character_count(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, continues_character);
}

// Of the character that holds that byte, or the text's end for one beyond it.
inline std::size_t character_start(std::string_view text, std::size_t byte) {
  if (byte >= text.size()) return text.size();
  while (byte > 0 && continues_character(text[byte])) --byte;
  return byte;
}

struct Character {
  char32_t code = 0;
  std::size_t size = 0;  // in bytes
};

// Of a text that is not empty. What only begins a UTF-8 sequence counts as one U+FFFD, as in Python and Rust.
inline Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {replacement_character, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out long forms, surrogates and what lies past U+10FFFF.
  unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t at = 1; at < size; ++at, lowest = 0x80, highest = 0xBF) {
    const unsigned byte = at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
    if (byte < lowest || byte > highest) return {replacement_character, at};
    code = code << 6U | (byte & 0x3FU);
  }
  return {code, size};
}

// Of valid UTF-8 that is not empty.
inline Character last_character(std::string_view text) {
  return first_character(text.substr(character_start(text, text.size() - 1)));
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (code == replacement_character && !text.starts_with(replacement_in_utf8)) return false;
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace halftune
