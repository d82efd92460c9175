#include "data/table.h"

#include <algorithm>

#include "base/error.h"
#include "data/captions.h"
#include "data/file_names.h"
#include "data/plain_text.h"
#include "text/unicode.h"

namespace halftune {

Table read_table(const fs::path& path, const std::vector<ColumnNames>& wanted, const std::string& encoding) {
  std::error_code unknown;
  const std::size_t size = fs::file_size(path, unknown);
  if (!unknown && size > most_table_bytes) {
    throw InputError(path.string(), ": holds ", size, " bytes, and a table may have ",
                     most_table_bytes >> 20U, " MiB. Split it, or take out the columns that are not needed.");
  }
  const std::string text = plain_text(path, read_file(path), encoding);
  return extension_of(path) == ".jsonl" ? parse_json_lines(path, text, wanted)
                                        : parse_csv(path, text, wanted);
}

std::string column_key(std::string_view name) {
  std::string key(trim(simplify_text(excerpt(trim(name)))));
  std::ranges::replace_if(key, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return key;
}

void require_columns(const fs::path& path, std::int64_t line, const std::vector<ColumnNames>& wanted,
                     const Table& table, const std::vector<std::string>& present) {
  for (std::size_t column = 0; column < wanted.size(); ++column) {
    if (!table.found[column].empty()) continue;
    std::vector<std::string> shown;
    shown.reserve(present.size());
    for (const std::string& name : present) shown.push_back('"' + excerpt(name) + '"');
    throw InputError(path.string(), ", line ", line, ": has no column \"", wanted[column].front(), "\"",
                     shown.empty() ? "" : ", only " + first_few(shown),
                     ". Give it one of these names: ", join(wanted[column], ", "), ".");
  }
}

std::string excerpt(std::string_view cell) {
  std::size_t end = 80;
  if (cell.size() <= end) return tidy_caption(cell);
  while (end > 0 && (static_cast<unsigned char>(cell[end]) & 0xC0U) == 0x80) --end;
  return tidy_caption(cell.substr(0, end)) + "...";
}

}  // namespace halftune
