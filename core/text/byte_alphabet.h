#pragma once

#include <optional>
#include <string>
#include <string_view>

// Byte-level vocabularies spell each byte as a visible character: itself, or else one from U+0100 up.
namespace halftune {

bool is_visible_byte(unsigned char byte);
const std::string& spelling_of_byte(unsigned char byte);

// Unset if a character of the text stands for no byte.
std::optional<std::string> bytes_spelled_by(std::string_view text);

}  // namespace halftune
