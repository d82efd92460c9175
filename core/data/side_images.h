#pragma once

#include <string>
#include <vector>

#include "data/image_list.h"

namespace halftune {

// Takes out the images whose place shows that they are not the subject's: regularization images, another
// trainer's samples, splits for testing, masks and controls. A lone folder of controls is paired with the
// rest, and all others are named in warnings. So are those that stay, because a name only suggests as much.
void set_side_images_apart(const fs::path& folder, const std::vector<fs::path>& files,
                           std::vector<ListedImage>& images, std::vector<std::string>& warnings);

}  // namespace halftune
