#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace halftune {

// Enough of one file of a dataset to tell later what became of it.
struct DataEntry {
  static constexpr std::size_t digits = 12;

  std::string name;
  std::string content;  // both are short hashes
  std::string caption;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataEntry, name, content, caption)

// Such as "added: a.jpg; new caption: b.jpg". Empty if files were at most moved or renamed.
std::string data_changes(const std::vector<DataEntry>& before, const std::vector<DataEntry>& after);

bool shares_data(const std::vector<DataEntry>& one, const std::vector<DataEntry>& other);

}  // namespace halftune
