#pragma once

#include <string>
#include <vector>

#include "data/corpus.h"
#include "data/dataset_card.h"

namespace halftune {

// Takes the files that are not for training out of those of a folder, going by the `configs` of its card or
// else by their names, and names them in warnings. Leaves at least one. Throws InputError if several
// configurations are there, and none is the default.
void keep_training_split(const fs::path& folder, const std::vector<CardConfig>& configs,
                         std::vector<CorpusFile>& files, std::vector<std::string>& warnings);

}  // namespace halftune
