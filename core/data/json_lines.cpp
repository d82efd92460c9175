#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "data/table.h"

namespace halftune {
namespace {

using nlohmann::json;

bool nests_too_deeply(std::string_view line) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if ((letter == '[' || letter == '{') && ++depth > most_table_nesting) return true;
    if (letter == ']' || letter == '}') --depth;
  }
  return false;
}

// "[json.exception.parse_error.101] ... while parsing value - invalid literal; last read: ..."
std::string json_cause(std::string_view message) {
  const std::size_t dash = message.find(" - ");
  message.remove_prefix(dash == std::string_view::npos ? message.find(' ') + 1 : dash + 3);
  return excerpt(message.substr(0, message.find("; ")));
}

// Throws InputError, for the caller to say where.
json parse_object(std::string_view line) {
  if (nests_too_deeply(line)) {
    throw InputError("nests more than ", most_table_nesting,
                     " levels deep. Keep only the keys that are needed.");
  }
  constexpr const char* remedy =
      R"(Write one whole {"key": "text"} object on each line, and \\ for a backslash.)";
  try {
    json object = json::parse(line);
    if (!object.is_object()) throw InputError("is not a JSON object. ", remedy);
    return object;
  } catch (const json::exception& error) {
    throw InputError("is not valid JSON (", json_cause(error.what()), "). ", remedy);
  }
}

// A list, as of tags, gives a line for each item.
std::string cell_text(const std::string& key, const json& value) {
  if (value.is_object()) throw InputError("holds an object under \"", key, "\". Put a text there.");
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  if (!value.is_array()) return value.is_null() ? "" : value.dump();
  std::string lines;
  for (const json& item : value) lines += (lines.empty() ? "" : "\n") + cell_text(key, item);
  return lines;
}

std::vector<std::string> wanted_cells(const json& object, const std::vector<ColumnNames>& wanted,
                                      std::set<std::string>& keys_seen) {
  std::map<std::string, const json*> values;
  for (const auto& [key, value] : object.get_ref<const json::object_t&>()) {
    values.emplace(*keys_seen.insert(column_key(key)).first, &value);
  }
  std::vector<std::string> cells;
  for (const ColumnNames& names : wanted) {
    const auto name =
        std::ranges::find_if(names, [&](const std::string& one) { return values.contains(one); });
    cells.push_back(name == names.end() ? "" : cell_text(*name, *values.at(*name)));
  }
  return cells;
}

}  // namespace

Table parse_json_lines(const fs::path& path, std::string_view text, const std::vector<ColumnNames>& wanted) {
  Table table;
  std::set<std::string> keys;
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (trim(line).empty()) continue;
    try {
      const json object = parse_object(line);
      if (object.empty()) continue;
      std::vector<std::string> cells = wanted_cells(object, wanted, keys);
      table.rows.push_back({number, std::move(cells)});
    } catch (const InputError& error) {
      throw InputError(path.string(), ", line ", number, ": ", error.what());
    }
  }
  for (const ColumnNames& names : wanted) {
    ColumnNames& found = table.found.emplace_back(names);
    std::erase_if(found, [&](const std::string& name) { return !keys.contains(name); });
  }
  if (!table.rows.empty())
    require_columns(path, table.rows.front().line, wanted, table, {keys.begin(), keys.end()});
  return table;
}

}  // namespace halftune
