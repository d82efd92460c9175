#include "run/foreign_images.h"

#include <algorithm>

#include "base/lies_inside.h"
#include "run/output_folder.h"

namespace halftune {

bool is_foreign_image(const fs::path& image, const fs::path& folder, const Settings& settings) {
  return is_preview(image, settings.output.dir) ||
         std::ranges::any_of(settings.datasets, [&](const DatasetSettings& other) {
           return other.prior && lies_inside(other.path, folder) && lies_inside(image, other.path);
         });
}

}  // namespace halftune
