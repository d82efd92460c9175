#include "base/bounded_json.h"

#include <algorithm>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace halftune {

std::size_t json_string_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

JsonExtent json_extent(std::string_view text) {
  JsonExtent extent;
  std::int64_t depth = 0;
  do {
    const char letter = text[extent.length];
    extent.length += letter == '"' ? json_string_length(text.substr(extent.length)) : 1;
    depth += letter == '{' || letter == '[' ? 1 : letter == '}' || letter == ']' ? -1 : 0;
    extent.depth = std::max(extent.depth, depth);
  } while (extent.length < text.size() && depth > 0);
  return extent;
}

// The parser's own callback could count levels, but with one it takes quadratic time.
bool nests_too_deeply(std::string_view json) {
  while (!json.empty()) {
    const auto [length, depth] = json_extent(json);
    if (std::cmp_greater(depth, deepest_json)) return true;
    json.remove_prefix(length);
  }
  return false;
}

nlohmann::json parse_bounded_json(std::string_view text) {
  if (nests_too_deeply(text)) {
    throw InputError("its configuration is nested too deeply: the limit is ", deepest_json,
                     " levels. Download it again.");
  }
  return nlohmann::json::parse(text);
}

nlohmann::json read_json(const fs::path& path) {
  const auto refuse = [&](const auto&... cause) {
    return InputError(path.string(), ": ", cause..., ". Download it again.");
  };
  if (std::error_code absent; fs::file_size(path, absent) > largest_json_file && !absent) {
    throw refuse("is too large for a configuration: the limit is ", readable_bytes(largest_json_file));
  }
  const std::string text = read_file(path);
  if (nests_too_deeply(text)) throw refuse("is nested too deeply: the limit is ", deepest_json, " levels");
  auto content = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!content.is_object()) throw refuse("is not valid JSON");
  return content;
}

nlohmann::json json_if_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) ? read_json(path) : nlohmann::json::object();
}

}  // namespace halftune
