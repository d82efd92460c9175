#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

// The README.md of a dataset on the Hugging Face hub, whose YAML header says which files make up what.
namespace halftune {

struct CardSplit {
  std::string name;
  std::vector<std::string> patterns;

  // By its path inside the card's folder.
  bool holds(const std::string& file) const;
};

struct CardConfig {
  std::string name;
  bool is_default = false;
  std::vector<CardSplit> splits;  // A nameless one leaves it to the files' names.
};

struct DatasetCard {
  std::vector<CardConfig> configs;
};

// Unset for a page without such a header. Throws InputError if its configs cannot be read.
std::optional<DatasetCard> read_dataset_card(const fs::path& path);

}  // namespace halftune
