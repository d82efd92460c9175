#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "import/folder_places.h"
#include "project/settings.h"

// Halftune reads a folder's subfolders, and sd-scripts does not read a subset's.
namespace halftune {

struct Subset {
  std::size_t dataset = 0;
  // A metadata file may name images at any depth.
  bool reads_subfolders = false;
  // As a LoRA states it. Halftune's own exports count a numbered folder's subfolders in.
  double image_count = 0;
};

struct SourceFolders {
  std::vector<NamedFolder> trained;  // one for each dataset
  std::vector<NamedFolder> left_out;
  std::vector<Subset> subsets;
};

// Fills in dataset.exclude, and returns what to tell about it.
std::vector<std::string> exclude_subfolders(std::vector<DatasetSettings>& datasets,
                                            const SourceFolders& source,
                                            const std::map<fs::path, FolderPlace>& places);

}  // namespace halftune
