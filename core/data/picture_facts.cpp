#include "data/picture_facts.h"

#include <sys/stat.h>

#include <map>
#include <mutex>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/strings.h"
#include "data/image.h"

namespace halftune {
namespace {

// The time of the last change cannot be set back, as that of the last write can.
std::string version_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  return concat(status.st_ino, " ", status.st_size, " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec);
}

}  // namespace

PictureFacts picture_facts(const fs::path& path) {
  static std::mutex mutex;
  static std::map<fs::path, std::pair<std::string, PictureFacts>> known;
  const std::string version = version_of(path);
  {
    const std::scoped_lock lock(mutex);
    const auto found = known.find(path);
    if (found != known.end() && found->second.first == version) return found->second.second;
  }
  verify_picture(path);
  PictureFacts facts{picture_size(path), Hasher().add(MappedFile(path).bytes()).hex()};
  const std::scoped_lock lock(mutex);
  known[path] = {version, facts};
  return facts;
}

}  // namespace halftune
