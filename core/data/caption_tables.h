#pragma once

#include <string>
#include <vector>

#include "data/image_list.h"

namespace halftune {

// Gives each image its row of a table, and takes the tables that it has read or warned of out of `files`.
// Call it once the caption files are read: a table that is named as one of captions and cannot be read throws
// InputError only if an image under it has none.
void read_caption_tables(const fs::path& folder, std::vector<fs::path>& files, const std::string& encoding,
                         std::vector<ListedImage>& images, std::vector<std::string>& warnings);

}  // namespace halftune
