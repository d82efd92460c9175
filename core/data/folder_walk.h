#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace halftune {

// All that is neither hidden nor a folder, at any depth, in byte order folder by folder. Links are followed,
// but no folder is entered twice. Throws InputError for `folder` itself; one inside that cannot be read is a
// warning. `content` is what the messages call the files.
std::vector<fs::path> visible_files(const fs::path& folder, std::vector<std::string>& warnings,
                                    std::string_view content = "pictures");

}  // namespace halftune
