#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace halftune {

// A repository's part of the cache that all Hugging Face tools share. blobs/ holds each content under its
// checksum, snapshots/COMMIT/ links names to them, and refs/main holds a commit.
class CachedRepository {
 public:
  explicit CachedRepository(const std::string& name);

  // Unset if the main branch has never been fetched.
  std::optional<fs::path> main_snapshot() const;
  void set_main(const std::string& commit) const;

  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  fs::path blob(const std::string& checksum) const { return folder_ / "blobs" / checksum; }
  fs::path partial_blob(const std::string& checksum) const { return blob(checksum + ".incomplete"); }
  fs::path blob_lock(const std::string& checksum) const;

  // Makes the file, which lies in a snapshot, lead to the blob. Throws RunError.
  void link(const fs::path& file, const std::string& checksum) const;

 private:
  fs::path folder_;
};

}  // namespace halftune
