#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace halftune {

// What the folder says about an image, before it is opened.
struct ListedImage {
  fs::path path;
  std::string name;             // its path inside the folder, as dataset.exclude spells it
  fs::path caption_file;        // may not exist yet
  std::string caption;          // from that file
  std::string problem;          // why its caption cannot be read
  bool misencoded = false;      // that problem refuses the dataset, as one setting mends it
  fs::path table;               // the one with its row, or else the nearest above it; empty: none
  std::int64_t table_line = 0;  // 0: it has no row
  std::string table_caption;
  std::string folder;  // the name of the folder that gives the next two
  std::string folder_caption;
  std::int64_t repeats = 1;
  fs::path mask;     // empty: none
  fs::path control;  // or its reference; likewise

  // What somebody wrote about this very image. A file wins over a table.
  const std::string& written_caption() const { return caption.empty() ? table_caption : caption; }
  const std::string& caption_in_use() const {
    return written_caption().empty() ? folder_caption : written_caption();
  }
  std::string training_caption(std::string_view trigger) const;
};

// A folder of controls, or of an edit's references, which are paired with images in the same way.
struct ControlFolder {
  ControlFolder(fs::path folder = {}, bool of_references = false)
      : path(std::move(folder)), holds_references(of_references) {}

  fs::path path;  // empty: none
  bool holds_references;

  const char* key() const { return holds_references ? "references" : "controls"; }
  bool operator==(const ControlFolder&) const = default;
};

// Every file under the folder that is named like an image and is meant to train, in byte order of their
// paths. Whatever else is there is used, known to be harmless, or named in a warning. Images for which
// `ignores` holds are passed over. Throws InputError.
std::vector<ListedImage> list_images(const fs::path& folder, std::vector<std::string>& warnings,
                                     const fs::path& masks = {}, const ControlFolder& controls = {},
                                     const std::string& encoding = "",
                                     const std::function<bool(const fs::path&)>& ignores = {});

// All images there but those masks and controls, whether or not they would train. Throws InputError.
std::vector<fs::path> image_files(const fs::path& folder, const fs::path& masks, const fs::path& controls);

// "PLACE: finding: a, b and 7 more. Remedy.", unless there are no names.
void add_grouped_warning(std::vector<std::string>& warnings, const fs::path& place,
                         const std::string& finding, const std::vector<std::string>& names,
                         const std::string& remedy);

}  // namespace halftune
