#pragma once

#include <cstdint>

#include "base/files.h"

namespace halftune {

// What the folder says about a picture, before it is opened.
struct ListedPicture {
  fs::path path;
  std::string name;       // its path inside the folder, as dataset.exclude spells it
  fs::path caption_file;  // may not exist yet
  std::string caption;    // from that file
  std::string problem;    // why that file cannot be read
  std::string folder;     // the name of the folder that gives the next two
  std::string folder_caption;
  std::int64_t repeats = 1;

  std::string training_caption(std::string_view trigger) const;
};

// Every file under the folder that is named like a picture, in byte order of their paths. Throws InputError.
std::vector<ListedPicture> list_pictures(const fs::path& folder, std::vector<std::string>& warnings);

// "FOLDER: finding: a, b and 7 more. Remedy."
std::string grouped_warning(const fs::path& folder, const std::string& finding,
                            const std::vector<std::string>& names, const std::string& remedy);

}  // namespace halftune
