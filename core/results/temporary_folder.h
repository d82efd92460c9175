#pragma once

#include "base/files.h"

namespace halftune {

// A new folder that goes with all that it holds.
class TemporaryFolder {
 public:
  // Inside that folder, or else the system's. Throws RunError.
  explicit TemporaryFolder(fs::path parent = {});
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace halftune
