#include <algorithm>

#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "project/value.h"

namespace halftune {
namespace {

std::size_t letters_in(const std::string& text) {
  const auto begins_letter = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; };
  return static_cast<std::size_t>(std::ranges::count_if(text, begins_letter));
}

}  // namespace

void print_table(const Table& table, const std::string& indent) {
  constexpr std::size_t gap = 2;
  std::vector<std::size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], letters_in(row[column]));
    }
  }
  for (const auto& row : table) {
    std::string line = indent;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += row[column];
      line.append(widths[column] - letters_in(row[column]) + gap, ' ');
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
