#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/image_list.h"

namespace halftune {

struct UsableImage {
  const ListedImage* listed = nullptr;
  const DatasetImage* image = nullptr;
  Size mask_size;
};

// What may spoil training on images that can all be read: one warning for each kind of finding.
std::vector<std::string> dataset_warnings(const DatasetRequest& request,
                                          const std::vector<UsableImage>& images);

}  // namespace halftune
