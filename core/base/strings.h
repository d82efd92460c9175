#pragma once

#include <charconv>
#include <cstdint>
#include <locale>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace halftune {

// Stands in for fmt in shared headers and LibTorch files, where LibTorch's own copy of fmt would clash.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += concat(first ? "" : separator, item);
    first = false;
  }
  return text;
}

// Unset unless all of the text is one.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, failure] =
      std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
  return failure == std::errc() && end == std::to_address(text.end()) ? std::optional(number) : std::nullopt;
}

// The one that the text starts with, or else `otherwise`.
template <typename Number = std::int64_t>
Number leading_number(std::string_view text, Number otherwise = 0) {
  std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), otherwise);
  return otherwise;
}

// "a, b, c and 7 more"
std::string first_few(const std::vector<std::string>& items);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string ascii_lower(std::string text);
std::string readable_bytes(std::int64_t bytes);

}  // namespace halftune
