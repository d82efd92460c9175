#pragma once

#include <functional>
#include <string>

#include "data/images/image.h"

namespace halftune {

// A table of images under a heading. All of its text is plain.
struct Sheet {
  std::string title;
  std::string subtitle;
  std::vector<std::string> columns;
  std::vector<std::string> rows;  // a label may be empty
  Size image_size;
  std::function<Image(std::size_t row, std::size_t column, Size size)> load;
};

// Images keep their pixels, and tiny ones repeat them. They are scaled down only where the sheet would
// otherwise be too large for viewers. Throws RunError, and what `load` throws.
Image contact_sheet(const Sheet& sheet);

}  // namespace halftune
