#include "data/json_text.h"

#include <algorithm>
#include <array>

#include "base/bounded_json.h"
#include "base/error.h"
#include "data/file_names.h"
#include "data/table.h"

namespace halftune {
namespace {

// Python writes these where pandas has an empty cell or a score has overflowed. 0: `text` starts with none.
std::size_t non_finite_length(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

// Before a closing bracket, as Python and JavaScript allow it.
bool starts_with_last_comma(std::string_view text) {
  if (!text.starts_with(',')) return false;
  const std::size_t next = text.find_first_not_of(" \t\n", 1);
  return next != std::string_view::npos && (text[next] == '}' || text[next] == ']');
}

// Of the comment or the no-break space with which `text` starts. 0 if there is none.
std::size_t filler_length(std::string_view text) {
  if (text.starts_with('#') || text.starts_with("//")) return std::min(text.find('\n'), text.size());
  const std::size_t end = text.starts_with("/*") ? text.find("*/", 2) : std::string_view::npos;
  return end != std::string_view::npos ? end + 2 : text.starts_with("\u00A0") ? 2 : 0;
}

// The text with spaces in place of such filler. Empty if it has none, since it may be large.
std::string without_filler(std::string_view text) {
  std::string blanked;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t filler = filler_length(text.substr(at));
    if (filler > 0 && blanked.empty()) blanked = text;
    for (std::size_t inside = at; inside < at + filler; ++inside)
      blanked[inside] = text[inside] == '\n' ? '\n' : ' ';
    at += filler > 0 ? filler : text[at] == '"' ? json_string_length(text.substr(at)) : 1;
  }
  return blanked;
}

std::string as_strict_json(std::string_view text) {
  std::string ready;
  while (!text.empty()) {
    const std::size_t non_finite = non_finite_length(text);
    const std::size_t length = non_finite > 0        ? non_finite
                               : text.front() == '"' ? json_string_length(text)
                                                     : 1;
    if (!starts_with_last_comma(text)) ready += non_finite > 0 ? "null" : text.substr(0, length);
    text.remove_prefix(length);
  }
  return ready;
}

// "[json.exception.parse_error.101] ... while parsing value - invalid literal; last read: ..."
std::string json_cause(std::string_view message) {
  const std::size_t dash = message.find(" - ");
  message.remove_prefix(dash == std::string_view::npos ? message.find(' ') + 1 : dash + 3);
  return excerpt(message.substr(0, message.find("; ")));
}

// Moves `line` on to the fault, if there is one.
RecordJson parse_json_value(std::string_view text, std::string_view remedy, std::int64_t& line) {
  if (nests_too_deeply(text)) {
    throw InputError("nests more than ", deepest_json, " levels deep. Keep only the keys that are needed.");
  }
  const std::string ready = as_strict_json(text);
  try {
    return RecordJson::parse(ready);
  } catch (const RecordJson::exception& error) {
    const auto* placed = dynamic_cast<const RecordJson::parse_error*>(&error);
    const std::size_t at = placed && placed->byte > 0 ? std::min(placed->byte - 1, ready.size()) : 0;
    line += std::ranges::count(std::string_view(ready).substr(0, at), '\n');
    const bool wrong_quote = std::ranges::any_of(
        std::array{"'", "\u2018", "\u201C", "\u201D"},
        [&](auto quote) { return std::string_view(ready).substr(at).starts_with(quote); });
    const char* hint = wrong_quote ? "It has single or curly quotes, where JSON needs straight double ones. "
                       : text.find_first_of("{[") == std::string_view::npos
                           ? "Remove any words around the JSON. "
                           : "";
    throw InputError("is not valid JSON (", json_cause(error.what()), "). ", hint, remedy);
  }
}

void take_json_object(const fs::path& path, std::int64_t line, std::string_view text, std::string_view remedy,
                      const TakeObject& take) {
  try {
    if (trim(text).starts_with('[') && !nests_too_deeply(text))
      throw InputError("starts a JSON list, not an object. ", remedy);
    const RecordJson object = parse_json_value(text, remedy, line);
    if (!object.is_object()) throw InputError("is not a JSON object. ", remedy);
    if (!object.empty()) take(line, object);
  } catch (const InputError& error) {
    throw InputError(path.string(), ", line ", line, ": ", error.what());
  }
}

// The list in a text that is one {"data": [...]}, with nothing beside it that could be meant to train. Empty
// for any other text.
std::string_view wrapped_list(std::string_view text) {
  std::string_view list;
  text = trim(text);
  for (char opener = '{'; text.starts_with(opener); opener = ',') {
    text = trim(text.substr(1));
    if (!text.starts_with('"')) return {};
    const std::size_t key_length = json_string_length(text);
    const std::string key = ascii_lower(std::string(text.substr(1, key_length - 2)));
    const bool is_list = list.empty() && is_one_of(key, "data records rows examples instances items train");
    if (!is_list && !is_one_of(key, "version type name license schema info meta metadata")) return {};
    text = trim(text.substr(key_length));
    if (!text.starts_with(':') || text.size() == 1) return {};
    text = trim(text.substr(1));
    const std::string_view value = text.substr(0, json_extent(text).length);
    if (is_list) list = value;
    text.remove_prefix(std::min(text.find_first_of(",}", value.size()), text.size()));
  }
  if (text != "}" || !list.starts_with('[')) return {};
  // The messages of one conversation are no records.
  const RecordJson first = first_json_object(list);
  return first.empty() || first.contains("role") || first.contains("from") || first.contains("speaker")
             ? std::string_view()
             : list;
}

bool starts_with_messages(std::string_view text) {
  if (!text.starts_with('[')) return false;
  const RecordJson first = first_json_object(text);
  return (first.contains("role") && first.contains("content")) ||
         (first.contains("from") && first.contains("value"));
}

void each_json_line(const fs::path& path, std::string_view text, const TakeObject& take) {
  constexpr std::string_view remedy =
      R"(Write one whole {"key": "text"} object on each line, and \\ for a backslash.)";
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (!trim(line).empty()) take_json_object(path, number, line, remedy, take);
  }
}

}  // namespace

void each_json_object(const fs::path& path, std::string_view text, const TakeObject& take) {
  const std::string blanked = without_filler(text);
  if (!blanked.empty()) text = blanked;
  std::int64_t line = 1;
  if (const std::string_view list = wrapped_list(text); !list.empty()) {
    line += std::ranges::count(text.substr(0, list.data() - text.data()), '\n');
    text = list;
  }
  // Line by line, an object that is never closed cannot put the blame on the next.
  const std::string_view first_line = trim(trim(text).substr(0, trim(text).find('\n')));
  if (first_line.starts_with('{') && first_line.size() > 1 &&
      (first_line.ends_with('}') || (extension_of(is_compressed_name(path) ? path.stem() : path) != ".json" &&
                                     !first_line.ends_with(',')))) {
    return each_json_line(path, text, take);
  }

  constexpr std::string_view remedy =
      R"(Write a list of objects, as in [{"key": "text"}], with \n for a line break and \\ for a backslash.)";
  bool in_list = false;
  while (!text.empty()) {
    std::string_view piece = text.substr(0, 1);
    if (starts_with_messages(text)) {
      piece = text.substr(0, json_extent(text).length);
      take_json_object(path, line, concat(R"({"messages": )", piece, "}"), remedy, take);
    } else if (piece == (in_list ? "]" : "[")) {
      in_list = !in_list;
    } else if (piece != "," && !trim(piece).empty()) {
      piece = text.substr(0, json_extent(text).length);
      take_json_object(path, line, piece, remedy, take);
    }
    line += std::ranges::count(piece, '\n');
    text.remove_prefix(piece.size());
  }
  if (in_list) {
    throw InputError(path.string(), ", line ", line,
                     ": ends before its list is closed. Copy the whole file again, or add the \"]\".");
  }
}

RecordJson first_json_object(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[')) text = trim(text.substr(1));
  if (text.starts_with('{')) text = text.substr(0, json_extent(text).length);
  if (!text.starts_with('{') || nests_too_deeply(text)) return RecordJson::object();
  RecordJson first = RecordJson::parse(as_strict_json(text), nullptr, /*allow_exceptions=*/false);
  return first.is_object() ? std::move(first) : RecordJson::object();
}

bool is_series_of_json(std::string_view text) {
  text = trim(text);
  if (!wrapped_list(text).empty()) return true;
  if (text.starts_with('[') && text.ends_with(']') && !first_json_object(text).empty()) return true;
  for (int count = 0; count < 2; ++count) {
    if (!text.starts_with('{') && !text.starts_with('[')) return false;
    const std::string_view value = text.substr(0, json_extent(text).length);
    // [1] is a footnote.
    if (value.find('"') == std::string_view::npos || nests_too_deeply(value) ||
        !RecordJson::accept(as_strict_json(value))) {
      return false;
    }
    text = trim(text.substr(value.size()));
    if (text.starts_with(',')) text = trim(text.substr(1));
  }
  return true;
}

RecordJson parse_json_cell(std::string_view text) {
  std::int64_t line = 0;
  return parse_json_value(text, R"(Write it with double quotes, as in [{"role": "user", "content": "Hi"}].)",
                          line);
}

}  // namespace halftune
