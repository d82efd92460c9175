#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"

// What a table of captions says, before it is matched with any image.
namespace halftune {

struct CaptionRow {
  std::int64_t line = 0;
  std::string image;  // as it is written
  std::string caption;
  std::map<std::string, std::string> others;  // the other cells that are filled, by column_key
};

struct CaptionRows {
  std::vector<CaptionRow> rows;
  std::vector<std::string> caption_columns;  // the best first
};

// From records, or from one object that has an entry for each image, as kohya writes. A file that belongs
// to one image need not name it: give that as `own_image`. Throws InputError, which names the line.
CaptionRows read_caption_rows(const fs::path& path, const std::string& encoding,
                              const std::string& own_image = "");

}  // namespace halftune
