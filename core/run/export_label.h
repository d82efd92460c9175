#pragma once

#include <optional>

#include "base/files.h"

namespace halftune {

// What an export's own metadata says of where it came from.
struct ExportLabel {
  std::string run;        // its output.name; empty: not stated
  std::int64_t step = 0;  // 0: not stated

  bool is_blank() const { return run.empty() && step == 0; }
};

// Of a file or a folder. Unset if it has no weights that can be read.
std::optional<ExportLabel> read_export_label(const fs::path& path);

// The file that holds an export's weights: itself, or one in its folder. Unset if there is none.
std::optional<fs::path> export_weights(const fs::path& path);

}  // namespace halftune
