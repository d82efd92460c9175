#pragma once

#include <string>
#include <vector>

#include "data/picture_list.h"

namespace halftune {

// Takes out the pictures whose place shows that they are not the subject's: class pictures, another trainer's
// samples, splits for testing, masks and controls. A lone folder of controls is paired with the rest, and all
// others are named in warnings. So are those that stay, because a name only suggests as much.
void set_side_pictures_apart(const fs::path& folder, const std::vector<fs::path>& files,
                             std::vector<ListedPicture>& pictures, std::vector<std::string>& warnings);

}  // namespace halftune
