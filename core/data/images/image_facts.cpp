#include "data/images/image_facts.h"

#include <sys/stat.h>

#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/model_files.h"
#include "base/strings.h"
#include "data/images/image.h"

namespace halftune {
namespace {

// The time of the last change cannot be set back, as that of the last write can. FAT keeps only the latter.
std::string version_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  return concat(status.st_ino, " ", status.st_size, " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec,
                " ", status.st_mtim.tv_sec);
}

ImageFacts facts_from_disk(const fs::path& path, const std::string& version) {
  if (std::optional<ImageFacts> cached = cached_facts(path, version)) return std::move(*cached);
  refuse_lfs_pointer(path);
  const Size size = verify_image(path);
  ImageFacts facts{size, Hasher().add(MappedFile(path).bytes()).hex()};
  if (!version.empty() && version_of(path) == version) cache_facts(path, version, facts);
  return facts;
}

}  // namespace

ImageFacts image_facts(const fs::path& path) {
  static std::mutex mutex;
  static std::unordered_map<std::string, std::pair<std::string, ImageFacts>> known;
  const std::string version = version_of(path);
  {
    const std::scoped_lock lock(mutex);
    const auto found = known.find(path);
    if (found != known.end() && found->second.first == version) return found->second.second;
  }
  ImageFacts facts = facts_from_disk(path, version);
  const std::scoped_lock lock(mutex);
  known[path] = {version, facts};
  return facts;
}

}  // namespace halftune
