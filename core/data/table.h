#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// CSV and JSON Lines files, as programs, editors and spreadsheets save them.
namespace halftune {

constexpr std::size_t most_table_bytes = std::size_t{256} << 20U;
constexpr std::size_t most_table_columns = 16384;

// The names that a wanted column may have, the best first, as column_key spells them.
using ColumnNames = std::vector<std::string>;

struct TableRow {
  std::int64_t line = 0;
  std::vector<std::string> cells;  // one for each wanted column, in UTF-8
};

struct Table {
  std::vector<TableRow> rows;      // but no empty ones
  std::vector<ColumnNames> found;  // for each wanted column, all its names in the file, the best first
};

// JSON Lines if the file is named .jsonl, or else CSV. Every wanted column must be there, unless the file is
// empty. Throws InputError, which names the line.
Table read_table(const fs::path& path, const std::vector<ColumnNames>& wanted,
                 const std::string& encoding = "");

// The same from decoded text. `path` is for messages.
Table parse_csv(const fs::path& path, std::string_view text, const std::vector<ColumnNames>& wanted);
Table parse_json_lines(const fs::path& path, std::string_view text, const std::vector<ColumnNames>& wanted);

// For a CSV whose header has some of the `known` names. Gives each row that is not empty, with the header's
// names, and keeps the white space inside quotes.
using TakeRow = std::function<void(const std::vector<std::string>& names, TableRow row)>;
void each_csv_row(const fs::path& path, std::string_view text, const ColumnNames& known, const TakeRow& take);

// " File Name" is "file_name".
std::string column_key(std::string_view name);

// Throws InputError if a wanted column was not found among the `present` ones.
void require_columns(const fs::path& path, std::int64_t line, const std::vector<ColumnNames>& wanted,
                     const Table& table, const std::vector<std::string>& present);

// The start of a cell, fit for a message.
std::string excerpt(std::string_view cell);

}  // namespace halftune
