#pragma once

#include <map>
#include <vector>

#include "base/files.h"

namespace halftune {

// A folder of images that a source names.
struct NamedFolder {
  fs::path named;  // normal, with no slash at its end; empty if the source names none
  fs::path found;  // empty: not on this machine
};

struct FolderPlace {
  fs::path path;
  bool is_replacement = false;  // the chosen folder, which need not be laid out as the source's was
};

// By named path, for those that have a place. `chosen`, unless it is empty, holds folders of the names of
// several or else replaces the first. Two different folders of the source never get one place.
std::map<fs::path, FolderPlace> place_folders(const std::vector<NamedFolder>& folders,
                                              const fs::path& chosen);

}  // namespace halftune
