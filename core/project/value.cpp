#include "project/value.h"

#include <fmt/format.h>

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
