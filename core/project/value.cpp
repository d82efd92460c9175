#include "project/value.h"

#include <fmt/format.h>

#include <array>
#include <bit>

#include "base/strings.h"

namespace halftune {
namespace {

struct Writer {
  std::string operator()(Unset) const { return quoted_text("auto"); }
  std::string operator()(const std::string& text) const { return quoted_text(text); }

  std::string operator()(const TextList& list) const {
    TextList items;
    for (const std::string& item : list) items.push_back(quoted_text(item));
    return "[" + join(items, ", ") + "]";
  }

  std::string operator()(const TextTable& table) const {
    TextList items;
    for (const auto& [key, item] : table) items.push_back(key_text(key) + " = " + quoted_text(item));
    return items.empty() ? "{}" : "{ " + join(items, ", ") + " }";
  }

  // fmt ignores the locale, and writes the shortest digits that read back exactly.
  std::string operator()(const auto& scalar) const { return fmt::format("{}", scalar); }
};

}  // namespace

bool is_utf8(std::string_view text) {
  constexpr std::array<char32_t, 5> least_for_length = {0, 0, 0x80, 0x800, 0x10000};
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) continue;
    if (length == 1 || length > 4 || text.size() - at < length - 1) return false;
    char32_t code = lead & (0x7FU >> length);
    for (std::size_t taken = 1; taken < length; ++taken) {
      const auto next = static_cast<unsigned char>(text[at++]);
      if (std::countl_one(next) != 1) return false;
      code = code << 6U | (next & 0x3FU);
    }
    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (code < least_for_length.at(length) || code > 0x10FFFF || surrogate) return false;
  }
  return true;
}

std::string quoted_text(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result +=
        is_control(letter) ? fmt::format("\\u{:04X}", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result + '"';
}

std::string key_text(const std::string& name) {
  const bool bare = !name.empty() && name.find_first_not_of(word_characters) == std::string::npos;
  return bare ? name : quoted_text(name);
}

std::string value_text(const SettingValue& value) { return std::visit(Writer{}, value); }

}  // namespace halftune
