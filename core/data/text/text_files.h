#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "data/text/corpus.h"

// Which files of a source hold text, and of what sort.
namespace halftune {

enum class TextFileKind { document, json, csv, columnar, other };

// By its name, under any compression.
TextFileKind text_file_kind(const fs::path& path);

// Those to train on, without their hashes. Throws InputError if there are none.
std::vector<CorpusFile> list_text_files(const TextSource& source, std::vector<std::string>& warnings);

// The README.md of a dataset on the Hugging Face hub, whose YAML header says which files make up what.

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

// The single values in the YAML header of a dataset's or a model's card. None if it has no readable one.
std::map<std::string, std::string> card_values(const fs::path& path);

// Unset for a page without such a header. Throws InputError if its configs cannot be read.
std::optional<DatasetCard> read_dataset_card(const fs::path& path);

// Takes the files that are not for training out of those of a folder, going by the `configs` of its card or
// else by their names, and names them in warnings. Leaves at least one. Throws InputError if several
// configurations are there, and none is the default.
void keep_training_split(const fs::path& folder, const std::vector<CardConfig>& configs,
                         std::vector<CorpusFile>& files, std::vector<std::string>& warnings);

}  // namespace halftune
