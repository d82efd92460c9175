#include "project/text_style.h"

#include <algorithm>
#include <bit>

#include "base/strings.h"
#include "base/text_encoding.h"
#include "project/origins.h"

namespace halftune {
namespace {

enum class Encoding { utf8, utf16_little, utf16_big, windows_1252 };

std::string_view byte_order_mark(std::string_view bytes) {
  for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"}) {
    if (bytes.starts_with(mark)) return mark;
  }
  return {};
}

Encoding encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return Encoding::utf16_little;
  if (bytes.starts_with("\xFE\xFF")) return Encoding::utf16_big;
  // TOML has no zeros of its own, and starts with an ASCII character.
  if (const auto zero = bytes.find('\0'); zero != std::string_view::npos) {
    return zero == 0 ? Encoding::utf16_big : Encoding::utf16_little;
  }
  return !byte_order_mark(bytes).empty() || is_utf8(bytes) ? Encoding::utf8 : Encoding::windows_1252;
}

TextList line_ends_of(std::string_view bytes, Encoding encoding) {
  const std::size_t low = encoding == Encoding::utf16_big ? 1 : 0;
  const std::size_t width = encoding == Encoding::utf16_big || encoding == Encoding::utf16_little ? 2 : 1;
  TextList ends;
  char previous = 0;
  for (std::size_t at = 0; at + width <= bytes.size(); at += width) {
    const char letter = width == 1 || bytes[at + 1 - low] == 0 ? bytes[at + low] : '?';
    if (letter == '\n' && previous == '\r') {
      ends.back() += letter;
    } else if (letter == '\n' || letter == '\r') {
      ends.emplace_back(1, letter);
    }
    previous = letter;
  }
  return ends;
}

// A new line ends as the one before it.
std::string with_line_ends(const std::string& text, const std::string& earlier, const TextList& ends) {
  const TextList lines = split(text, '\n');
  const Origins origins = find_origins(split(earlier, '\n'), lines);
  std::string end = ends.empty() ? "\n" : ends.front();
  std::string result;
  for (std::size_t index = 0; index + 1 < lines.size(); ++index) {
    if (origins[index] && *origins[index] < ends.size()) end = ends[*origins[index]];
    // After a lone CR, an empty line's LF would not count as a line.
    result += lines[index] + (lines[index].empty() && result.ends_with('\r') && end == "\n" ? "\r" : end);
  }
  return result + lines.back();
}

// Removes the first character from valid UTF-8.
std::string_view take_character(std::string_view& text) {
  const int length = std::max(1, std::countl_one(static_cast<unsigned char>(text.front())));
  const std::string_view character = text.substr(0, static_cast<std::size_t>(length));
  text.remove_prefix(character.size());
  return character;
}

std::string to_utf16(std::string_view text, Encoding order) {
  std::string bytes;
  const auto append = [&](char32_t unit) {
    const auto high = static_cast<char>(unit >> 8U);
    const auto low = static_cast<char>(unit & 0xFFU);
    bytes += order == Encoding::utf16_big ? std::string{high, low} : std::string{low, high};
  };
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    char32_t code = static_cast<unsigned char>(character.front()) & (0xFFU >> character.size());
    for (const char byte : character.substr(1))
      code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
    if (code < 0x10000) {
      append(code);
    } else {
      append(0xD800 + ((code - 0x10000) >> 10U));
      append(0xDC00 + (code & 0x3FFU));
    }
  }
  return bytes;
}

// A character that it lacks becomes "?".
std::string to_windows_1252(std::string_view text) {
  std::map<std::string, char> upper_half;
  for (int byte = 0x80; byte <= 0xFF; ++byte) {
    upper_half.emplace(decode_text(std::string(1, static_cast<char>(byte))), static_cast<char>(byte));
  }
  std::string bytes;
  while (!text.empty()) {
    const std::string character(take_character(text));
    bytes += character.size() == 1 ? character.front() : upper_half.try_emplace(character, '?').first->second;
  }
  return bytes;
}

}  // namespace

std::string encoded_like(std::string_view original, const std::string& text) {
  const Encoding encoding = encoding_of(original);
  std::string ended = with_line_ends(text, decode_text(original), line_ends_of(original, encoding));
  if (encoding == Encoding::windows_1252) {
    std::string bytes = to_windows_1252(ended);
    return decode_text(bytes) == text ? bytes : ended;
  }
  return concat(byte_order_mark(original), encoding == Encoding::utf8 ? ended : to_utf16(ended, encoding));
}

}  // namespace halftune
