#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// CSV files, as programs, editors and spreadsheets save them.
namespace halftune {

constexpr std::size_t most_table_bytes = std::size_t{256} << 20U;
constexpr std::size_t most_table_columns = 16384;

// The names that a wanted column may have, the best first, as column_key spells them.
using ColumnNames = std::vector<std::string>;

struct TableRow {
  std::int64_t line = 0;
  std::vector<std::string> cells;  // one for each column, in UTF-8
};

// For a CSV whose header has some of the `known` names. Gives each row that is not empty, with the header's
// names, and keeps the white space inside quotes.
using TakeRow = std::function<void(const std::vector<std::string>& names, TableRow row)>;
void each_csv_row(const fs::path& path, std::string_view text, const ColumnNames& known, const TakeRow& take);

// " File Name" is "file_name".
std::string column_key(std::string_view name);

// Throws InputError. `place` is the file and the line.
[[noreturn]] void refuse_missing_column(const std::string& place, const ColumnNames& wanted,
                                        const std::vector<std::string>& present);

// The start of a cell, fit for a message.
std::string excerpt(std::string_view cell);

}  // namespace halftune
