#include "base/bounded_json.h"

#include <string>
#include <system_error>

#include "base/error.h"

namespace halftune {

// The parser's own callback could count levels, but with one it takes quadratic time.
bool nests_too_deeply(std::string_view json) {
  std::size_t depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < json.size() && depth <= deepest_json; ++at) {
    const char letter = json[at];
    if (letter == '"') {
      quoted = !quoted;
    } else if (quoted) {
      at += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if ((letter == ']' || letter == '}') && depth > 0) {
      --depth;
    }
  }
  return depth > deepest_json;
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
