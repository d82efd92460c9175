#pragma once

#include <string>
#include <vector>

#include "data/image_list.h"

namespace halftune {

bool is_caption_file(const fs::path& file);
// A README or a licence.
bool is_about_the_dataset(const fs::path& file);

// Gives each image its caption file among the folder's `files`, and what that says.
void read_caption_files(const fs::path& folder, const std::vector<fs::path>& files,
                        const std::string& encoding, std::vector<ListedImage>& images,
                        std::vector<std::string>& warnings);

// People often choose images/, and not the folder that holds it and captions/. For images that still have
// no caption.
void read_captions_beside(const fs::path& folder, const std::string& encoding,
                          std::vector<ListedImage>& images, std::vector<std::string>& warnings);

}  // namespace halftune
