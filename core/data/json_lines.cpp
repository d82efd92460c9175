#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "data/json_text.h"
#include "data/table.h"

namespace halftune {
namespace {

// A list, as of tags, gives a line for each item.
std::string cell_text(const std::string& key, const RecordJson& value) {
  if (value.is_object()) throw InputError("holds an object under \"", key, "\". Put a text there.");
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  if (!value.is_array()) return value.is_null() ? "" : value.dump();
  std::string lines;
  for (const RecordJson& item : value) lines += (lines.empty() ? "" : "\n") + cell_text(key, item);
  return lines;
}

std::vector<std::string> wanted_cells(const RecordJson& object, const std::vector<ColumnNames>& wanted,
                                      std::set<std::string>& keys_seen) {
  std::map<std::string, const RecordJson*> values;
  for (const auto& [key, value] : object.get_ref<const RecordJson::object_t&>()) {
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
  each_json_line(path, text, [&](std::int64_t line, const RecordJson& object) {
    std::vector<std::string> cells = wanted_cells(object, wanted, keys);
    table.rows.push_back({line, std::move(cells)});
  });
  for (const ColumnNames& names : wanted) {
    ColumnNames& found = table.found.emplace_back(names);
    std::erase_if(found, [&](const std::string& name) { return !keys.contains(name); });
  }
  if (!table.rows.empty())
    require_columns(path, table.rows.front().line, wanted, table, {keys.begin(), keys.end()});
  return table;
}

}  // namespace halftune
