#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>

#include "base/hash.h"
#include "data/images/image_facts.h"

// The file is a sparse hash table: a path belongs to one shelf, where it replaces the oldest record. So
// nothing is ever loaded, locked or compacted, and a checksum catches records that two writers tore.
namespace halftune {
namespace {

using ShortHash = std::array<char, 16>;

struct FactsRecord {
  ShortHash path{};
  std::array<char, 32> content_hash{};
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::int64_t written = 0;
  ShortHash checksum{};  // of the version too
};

// 20 MiB for 262,144 records.
constexpr std::size_t shelf_count = 16384;
using Shelf = std::array<FactsRecord, 16>;

ShortHash short_hash(const Hasher& hasher) {
  ShortHash start{};
  hasher.hex().copy(start.data(), start.size());
  return start;
}

ShortHash path_key(const fs::path& image) {
  std::error_code ignored;
  return short_hash(Hasher().add(fs::absolute(image, ignored).native()));
}

ShortHash checksum_of(FactsRecord record, const std::string& version) {
  record.checksum = {};
  return short_hash(Hasher().add(std::as_bytes(std::span(&record, 1))).add(version));
}

// The number changes with the layout, and with what counts as a whole image.
fs::path facts_file() { return cache_folder() / "picture-facts-1"; }

class OpenShelf {
 public:
  OpenShelf(const ShortHash& key, int flags)
      : descriptor_(::open(facts_file().c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)),
        start_(std::stoull(std::string(key.data(), key.size()), nullptr, 16) % shelf_count * sizeof(Shelf)) {
    if (descriptor_ >= 0)
      std::ignore = ::pread(descriptor_, records_.data(), sizeof(Shelf), static_cast<off_t>(start_));
  }
  ~OpenShelf() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }
  OpenShelf(const OpenShelf&) = delete;
  OpenShelf& operator=(const OpenShelf&) = delete;

  const Shelf& records() const { return records_; }

  void replace(Shelf::const_iterator old, const FactsRecord& record) const {
    const std::size_t place = start_ + (old - records_.begin()) * sizeof record;
    if (descriptor_ >= 0)
      std::ignore = ::pwrite(descriptor_, &record, sizeof record, static_cast<off_t>(place));
  }

 private:
  int descriptor_;
  std::size_t start_;
  Shelf records_;
};

}  // namespace

std::optional<ImageFacts> cached_facts(const fs::path& image, const std::string& version) {
  const ShortHash key = path_key(image);
  const OpenShelf shelf(key, O_RDONLY);
  for (const FactsRecord& record : shelf.records()) {
    if (record.path != key || record.checksum != checksum_of(record, version)) continue;
    return ImageFacts{{record.width, record.height},
                      {record.content_hash.begin(), record.content_hash.end()}};
  }
  return std::nullopt;
}

void cache_facts(const fs::path& image, const std::string& version, const ImageFacts& facts) {
  FactsRecord record{.path = path_key(image),
                     .width = static_cast<std::int32_t>(facts.size.width),
                     .height = static_cast<std::int32_t>(facts.size.height),
                     .written = std::chrono::system_clock::now().time_since_epoch().count()};
  facts.content_hash.copy(record.content_hash.data(), record.content_hash.size());
  record.checksum = checksum_of(record, version);

  std::error_code ignored;
  fs::create_directories(cache_folder(), ignored);
  const OpenShelf shelf(record.path, O_RDWR | O_CREAT);
  // A record from the future is damaged.
  const auto worth = [&](const FactsRecord& old) {
    return std::pair(old.path != record.path, old.written > record.written ? 0 : old.written);
  };
  shelf.replace(std::ranges::min_element(shelf.records(), {}, worth), record);
}

}  // namespace halftune
