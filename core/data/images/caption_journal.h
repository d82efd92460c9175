#pragma once

#include <optional>
#include <set>

#include "base/folder_lock.h"

namespace halftune {

// Unset if there is no such file. Throws InputError.
std::optional<std::string> content_if_present(const fs::path& file);

struct UndoneCaptions {
  std::int64_t restored = 0;
  std::vector<std::string> edited;  // since they were written, and so left as they are
  bool has_earlier = false;         // captioning, which can be undone in its turn
};

// Writes a folder's caption files, and keeps what each held before, in the user's data folder. Only one at a
// time may exist for a folder. Throws InputError or RunError.
class CaptionJournal {
 public:
  explicit CaptionJournal(const fs::path& folder);

  // Goes on with the latest captioning, if that was not finished and had this recipe. Returns the files that
  // it has written.
  std::set<fs::path> begin(const std::string& recipe);
  void write(const fs::path& file, const std::string& caption);
  void finish() const;

  // Of the latest captioning. Unset if there is none.
  std::optional<UndoneCaptions> undo() const;

 private:
  std::int64_t latest_number() const;

  fs::path folder_;
  FolderLock lock_;
  fs::path current_;  // has an entry for each file
  std::string recipe_;
};

}  // namespace halftune
