#pragma once

#include <cstdint>
#include <locale>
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

// "a, b, c and 7 more"
std::string first_few(const std::vector<std::string>& items);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string ascii_lower(std::string text);
std::string readable_bytes(std::int64_t bytes);

}  // namespace halftune
