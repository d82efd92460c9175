#pragma once

#include <string>
#include <vector>

#include "data/picture_list.h"

namespace halftune {

// Gives each picture its row of a metadata.jsonl or metadata.csv among the folder's `files`. Call it once the
// caption files are read: a table that cannot be read throws InputError only if a picture under it has none.
void read_caption_tables(const fs::path& folder, const std::vector<fs::path>& files,
                         const std::string& encoding, std::vector<ListedPicture>& pictures,
                         std::vector<std::string>& warnings);

}  // namespace halftune
