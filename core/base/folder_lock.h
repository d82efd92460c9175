#pragma once

#include "base/files.h"

namespace halftune {

// Exclusive use of a folder, until destroyed or until the process dies. It holds the folder itself, wherever
// that is moved, and also its path, so that deleting the folder lets nobody else in.
class FolderLock {
 public:
  // Makes the folder. Throws InputError.
  explicit FolderLock(const fs::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  // Where the folder lay when it was last followed.
  const fs::path& place() const { return place_; }

  // A path that leads into the folder even while it is being moved. It is of use only in this process.
  fs::path anchor() const;

  enum class Change { none, moved, made_again };

  // Finds the folder, and makes it again if it was deleted. Throws InputError if that fails.
  Change follow();

 private:
  void take_folder();
  // Returns whether nobody else has it.
  bool take_path();

  fs::path place_;
  int folder_ = -1;
  int path_ = -1;
};

}  // namespace halftune
