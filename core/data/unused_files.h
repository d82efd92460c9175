#pragma once

#include <string>
#include <vector>

#include "data/image_list.h"

namespace halftune {

// Enough to tell what it is about. Empty for what cannot be read, or is no regular file.
std::string opening_of(const fs::path& file);

// Those of a folder's files that are no image or caption file, and are not known to be harmless.
std::vector<fs::path> unexplained_files(const fs::path& folder, const std::vector<fs::path>& files);

void warn_of_unused_files(const fs::path& folder, const std::vector<fs::path>& unused,
                          const std::vector<ListedImage>& images, std::vector<std::string>& warnings);

}  // namespace halftune
