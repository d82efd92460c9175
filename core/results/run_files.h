#pragma once

#include "history/history.h"

namespace halftune {

struct FileSet {
  std::vector<fs::path> files;
  std::int64_t bytes = 0;

  // Only a plain file that is there, and never a link.
  void add(const fs::path& file);
  void add(const FileSet& more);
};

// What Halftune wrote for one stored run, and still lies where it was written. A copy, a renamed file, a
// file that was put into an export's folder, and the files of another run of that name are not among them.
struct RunFiles {
  std::map<std::int64_t, FileSet> steps;  // each one's checkpoint and export
  FileSet result;                         // the finished export
  FileSet extras;                         // previews, tries and TensorBoard's log
  std::int64_t pick = 0;                  // 0: none

  FileSet all() const;
};

RunFiles run_files(const History& history, const StoredRun& run);

}  // namespace halftune
