#pragma once

#include <string>
#include <vector>

#include "data/picture_list.h"

namespace halftune {

// Gives each picture its row of a table, and takes the tables that it has read or warned of out of `files`.
// Call it once the caption files are read: a table that is named as one of captions and cannot be read throws
// InputError only if a picture under it has none.
void read_caption_tables(const fs::path& folder, std::vector<fs::path>& files, const std::string& encoding,
                         std::vector<ListedPicture>& pictures, std::vector<std::string>& warnings);

}  // namespace halftune
