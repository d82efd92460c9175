#include <algorithm>

#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "project/value.h"

namespace halftune {

void print_table(const Table& table, const std::string& indent) {
  constexpr std::ptrdiff_t gap = 2;
  std::vector<std::ptrdiff_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], character_count(row[column]));
    }
  }
  for (const auto& row : table) {
    std::string line = indent;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += row[column];
      line.append(widths[column] - character_count(row[column]) + gap, ' ');
    }
    std::ranges::replace_if(line, is_control, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    print_line(line);
  }
}

std::string steps_text(std::int64_t step, std::int64_t steps) {
  return steps == 0 ? "-" : concat(step, "/", steps);
}

}  // namespace halftune
