#pragma once

#include "base/folder_lock.h"
#include "run/channel.h"
#include "run/output_folder.h"

namespace halftune {

// The output folder of a run in progress. All of the run's files go into this one folder, wherever it is
// moved, and one that is deleted is made again.
class RunFolder {
 public:
  // A process that leaves the writing to another has no lock, and only a path.
  RunFolder(OutputFolder output, FolderLock* lock, Channel& channel);

  // Its paths hold through any move, but only in this process.
  const OutputFolder& files() const { return files_; }

  // One of those paths as others know it now.
  fs::path shown(const fs::path& file);

  // Has one of those paths written, and returns it as shown. So do the errors.
  fs::path write(const fs::path& file, const std::function<void(const fs::path&)>& writer);

  // Whether the folder has been deleted since that was last taken note of.
  bool was_deleted();
  bool take_deletion() { return was_deleted() && std::exchange(deleted_, false); }

 private:
  // Returns whether anything had happened to the folder.
  bool follow();
  std::string in_plain_paths(const std::string& text) const;

  OutputFolder files_;
  FolderLock* lock_;
  Channel& channel_;
  bool deleted_ = false;
  std::string problem_;  // why it could not be made again
};

}  // namespace halftune
