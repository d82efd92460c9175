#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/picture_list.h"

namespace halftune {

struct UsablePicture {
  const ListedPicture* listed = nullptr;
  const Picture* picture = nullptr;
  Size mask_size;
};

// What may spoil training on pictures that can all be read: one warning for each kind of finding.
std::vector<std::string> dataset_warnings(const DatasetRequest& request,
                                          const std::vector<UsablePicture>& pictures);

}  // namespace halftune
