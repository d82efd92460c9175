#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "data/image_list.h"

// Masks and controls: images that go with a dataset's images by name, and are never trained on.
namespace halftune {

// These take every companion out of a dataset's `files`, and return those of the folder `masks` or
// `controls`, which may be empty. They throw InputError if that folder cannot serve.
std::vector<fs::path> set_masks_apart(const fs::path& folder, const fs::path& masks,
                                      std::vector<fs::path>& files, std::vector<std::string>& warnings);
std::vector<fs::path> set_controls_apart(const fs::path& folder, const fs::path& controls,
                                         std::vector<fs::path>& files, std::vector<std::string>& warnings);

// Without the word that says what a companion is: "x/a" for "x/a_mask", "x/a.depth" and "x/canny-a".
std::string without_role(const std::string& name);
// Likewise for the image that it goes with, as a_target does with a_source.
std::string without_target(const std::string& name);

// Sets that member of each image to the companion at its own path, or else the only one with its stem, with
// or without such a word.
void assign_companions(const fs::path& companions, const std::vector<fs::path>& companion_files,
                       fs::path ListedImage::* member, std::vector<ListedImage>& images);

}  // namespace halftune
