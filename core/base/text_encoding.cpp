#include "base/text_encoding.h"

#include <array>
#include <bit>
#include <cstddef>
#include <optional>

namespace halftune {
namespace {

constexpr char32_t replacement_character = 0xFFFD;

char32_t byte_at(std::string_view bytes, std::size_t index) {
  return static_cast<unsigned char>(bytes[index]);
}
bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> lead_marks = {0x00, 0xC0, 0xE0, 0xF0};
  unsigned following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(lead_marks.at(following) | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80U | (code >> (6 * following) & 0x3FU));
}

// Of the character at the start of `bytes`; 0 if it is malformed.
std::size_t utf8_length(std::string_view bytes) {
  constexpr std::array<char32_t, 5> lowest_for_length = {0, 0, 0x80, 0x800, 0x10000};
  const auto length = static_cast<std::size_t>(std::countl_one(static_cast<unsigned char>(bytes.front())));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  char32_t code = byte_at(bytes, 0) & (0x7FU >> length);
  for (std::size_t index = 1; index < length; ++index) {
    if ((byte_at(bytes, index) & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte_at(bytes, index) & 0x3FU);
  }
  return code < lowest_for_length.at(length) || code > 0x10FFFF || is_surrogate(code) ? 0 : length;
}

// Other encodings seldom form a valid sequence of several bytes.
bool is_mostly_utf8(std::string_view bytes) {
  std::size_t sequences = 0;
  std::size_t strays = 0;
  while (!bytes.empty()) {
    const std::size_t length = utf8_length(bytes);
    if (length != 1) ++(length == 0 ? strays : sequences);
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return sequences >= strays;
}

char32_t windows_1252_character(char32_t byte) {
  constexpr std::u16string_view from_0x80 = u"€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ";
  static_assert(from_0x80.size() == 32);
  return byte >= 0x80 && byte < 0xA0 ? from_0x80[byte - 0x80] : byte;
}

std::string from_windows_1252(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) append_utf8(text, windows_1252_character(static_cast<unsigned char>(byte)));
  return text;
}

// A script that appends in the system's code page leaves stray bytes in a UTF-8 file.
std::string from_patched_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = utf8_length(bytes);
    text += length == 0 ? from_windows_1252(bytes.substr(0, 1)) : std::string(bytes.substr(0, length));
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

std::string from_utf16(std::string_view bytes, std::endian order) {
  const std::size_t high = order == std::endian::big ? 0 : 1;
  const auto next_unit = [&] { return byte_at(bytes, high) << 8U | byte_at(bytes, 1 - high); };
  std::string text;
  while (bytes.size() >= 2) {
    char32_t code = next_unit();
    bytes.remove_prefix(2);
    if ((code & 0xFC00U) == 0xD800 && bytes.size() >= 2 && (next_unit() & 0xFC00U) == 0xDC00) {
      code = 0x10000 + ((code & 0x3FFU) << 10U | (next_unit() & 0x3FFU));
      bytes.remove_prefix(2);
    }
    append_utf8(text, is_surrogate(code) ? replacement_character : code);
  }
  return text;
}

// In UTF-16 every space, comma and Latin letter has a zero on one side. No other text has zeros, except for a
// stray terminator.
std::optional<std::endian> unmarked_utf16_order(std::string_view bytes) {
  if (bytes.empty() || bytes.size() % 2 != 0) return std::nullopt;
  std::size_t little = 0;
  std::size_t big = 0;
  for (std::size_t index = 0; index < bytes.size(); index += 2) {
    if (bytes[index] != 0 && bytes[index + 1] == 0) ++little;
    if (bytes[index] == 0 && bytes[index + 1] != 0) ++big;
  }
  const std::size_t needed = bytes.size() == 2 ? 1 : 2;
  if (little >= needed && little > 2 * big) return std::endian::little;
  if (big >= needed && big > 2 * little) return std::endian::big;
  return std::nullopt;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return from_patched_utf8(bytes.substr(3));
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), std::endian::little);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), std::endian::big);
  if (const auto order = unmarked_utf16_order(bytes)) return from_utf16(bytes, *order);
  return is_mostly_utf8(bytes) ? from_patched_utf8(bytes) : from_windows_1252(bytes);
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  std::string text;
  bool after_return = false;
  for (const char letter : to_utf8(bytes)) {
    if (letter != '\n' || !after_return) text += letter == '\r' ? '\n' : letter;
    after_return = letter == '\r';
  }
  return text;
}

}  // namespace halftune
