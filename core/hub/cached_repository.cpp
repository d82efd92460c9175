#include "hub/cached_repository.h"

#include <system_error>

#include "base/error.h"
#include "hub/environment.h"
#include "hub/remote_repository.h"

namespace halftune {

CachedRepository::CachedRepository(const std::string& name)
    : folder_(hub_cache_folder() / ("models--" + replace_all(name, "/", "--"))) {}

std::optional<fs::path> CachedRepository::main_snapshot() const {
  const fs::path reference = folder_ / "refs" / "main";
  if (std::error_code absent; !fs::is_regular_file(reference, absent)) return std::nullopt;
  const std::string commit(trim(read_file(reference)));
  return is_hex_digest(commit, 40) ? std::optional(snapshot(commit)) : std::nullopt;
}

void CachedRepository::set_main(const std::string& commit) const {
  if (main_snapshot() != snapshot(commit)) write_atomically(folder_ / "refs" / "main", commit);
}

fs::path CachedRepository::blob_lock(const std::string& checksum) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (checksum + ".lock");
}

void CachedRepository::link(const fs::path& file, const std::string& checksum) const {
  std::error_code failure;
  fs::create_directories(file.parent_path(), failure);
  fs::remove(file, failure);  // a link to a blob that is gone
  fs::create_symlink(blob(checksum).lexically_relative(file.parent_path()), file, failure);
  // exFAT and some network drives have no links.
  if (failure) fs::rename(blob(checksum), file, failure);
  if (failure) {
    throw RunError(file.string(), ": cannot be written: ", failure.message(),
                   ". Set HF_HOME to another folder.");
  }
}

}  // namespace halftune
