#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "data/picture_list.h"

namespace halftune {

// Takes every mask out of a dataset's `files`, and returns those of the folder `masks`, which may be empty.
// Throws InputError if that folder cannot be read.
std::vector<fs::path> set_masks_apart(const fs::path& folder, const fs::path& masks,
                                      std::vector<fs::path>& files, std::vector<std::string>& warnings);

// Gives each picture the mask at its own path, or else the only one with its stem.
void assign_masks(const fs::path& masks, const std::vector<fs::path>& mask_files,
                  std::vector<ListedPicture>& pictures);

}  // namespace halftune
