#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace halftune {

using Table = std::vector<std::vector<std::string>>;

// One line for each row, with the columns aligned.
void print_table(const Table& table, const std::string& indent = "");

// "120/2000", or "-" while the total is not known.
std::string steps_text(std::int64_t step, std::int64_t steps);

}  // namespace halftune
