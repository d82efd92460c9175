#include <algorithm>
#include <array>
#include <cstddef>

#include "base/strings.h"
#include "project/toml_tree.h"

namespace halftune {
namespace {

constexpr std::size_t deepest_toml = 32;
constexpr std::size_t most_toml_keys = 20'000;

// Of the string that the text starts with, quotes included. 0 if it has no end.
std::size_t quoted_length(std::string_view text) {
  const char quote = text.front();
  const bool several_lines = text.starts_with(std::string(3, quote));
  const std::string_view fence = text.substr(0, several_lines ? 3 : 1);
  for (std::size_t at = fence.size(); at < text.size() && (several_lines || text[at] != '\n'); ++at) {
    if (quote == '"' && text[at] == '\\') {
      ++at;
    } else if (text.substr(at).starts_with(fence)) {
      // Quotes may stand just inside the three that close it.
      return several_lines ? std::min(text.find_first_not_of(quote, at), text.size()) : at + 1;
    }
  }
  return 0;
}

// What the text's start stands for, and its length. Outside strings and comments, no valid TOML has these.
std::pair<std::string, std::size_t> plain_start(std::string_view text) {
  if (text.starts_with("```")) {
    const std::string_view fence = text.substr(0, text.find('\n'));
    return {concat(fence.find_first_of("=[") == std::string_view::npos ? "# " : "", fence), fence.size()};
  }
  for (const std::string_view space : {"\u00A0", "\u202F", "\u2007", "\u3000", "\u200B", "\uFEFF"}) {
    if (text.starts_with(space)) return {" ", space.size()};
  }
  constexpr std::array<std::array<std::string_view, 3>, 3> quotes = {
      {{"\u201C", "\u201D", "\""}, {"\u201E", "\u201C", "\""}, {"\u2018", "\u2019", "'"}}};
  for (const auto& [open, close, straight] : quotes) {
    if (!text.starts_with(open)) continue;
    const std::size_t end = text.find(close, open.size());
    const std::string_view inside = text.substr(open.size(), end - open.size());
    // The parser will name this line.
    if (end == std::string_view::npos ||
        inside.find_first_of(concat(straight, "\n")) != std::string_view::npos)
      return {std::string(text), text.size()};
    return {concat(straight, inside, straight), end + close.size()};
  }
  const bool quoted = text.starts_with('"') || text.starts_with('\'');
  const std::size_t length = text.starts_with('#') ? text.find('\n') : quoted ? quoted_length(text) : 1;
  const std::string_view kept = length == 0 ? text : text.substr(0, length);
  return {std::string(kept), kept.size()};
}

}  // namespace

std::string plain_toml(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto [meant, length] = plain_start(text);
    plain += meant;
    text.remove_prefix(length);
  }
  return plain;
}

std::string toml_outline(std::string_view text) {
  std::string outline;
  while (!text.empty()) {
    const std::size_t special = std::min(text.find_first_of("#\"'"), text.size());
    outline += text.substr(0, special);
    text.remove_prefix(special);
    if (text.empty()) break;
    const std::size_t length =
        text.front() == '#' ? std::min(text.find('\n'), text.size()) : quoted_length(text);
    if (length == 0) return outline += text;
    outline.append(std::ranges::count(text.substr(0, length), '\n'), '\n');
    text.remove_prefix(length);
  }
  return outline;
}

void require_toml_within_limits(std::string_view text) {
  std::size_t line = 1;
  std::size_t brackets = 0;
  std::size_t dots = 0;
  std::size_t keys = 0;
  for (const char letter : toml_outline(text)) {
    if (letter == '\n') ++line;
    if (letter == '[' || letter == '{') ++brackets;
    if ((letter == ']' || letter == '}') && brackets > 0) --brackets;
    if (letter == '.') ++dots;
    if (letter == '\n' || letter == ',' || letter == '=') dots = 0;
    if (letter == '=' || letter == '.' || letter == '[' || letter == '{') ++keys;
    if (brackets + dots > deepest_toml) {
      throw TomlError(concat("the text is nested too deeply: the limit is ", deepest_toml,
                             " levels. Check its brackets and dotted keys."),
                      line);
    }
    if (keys > most_toml_keys) {
      throw TomlError(concat("the text has too many keys and tables: the limit is ", most_toml_keys,
                             ". Check that this is the right file."),
                      line);
    }
  }
}

}  // namespace halftune
