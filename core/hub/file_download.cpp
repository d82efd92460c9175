#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/sha256.h"
#include "hub/remote_repository.h"

namespace halftune {
namespace {

using namespace std::chrono_literals;

// Open for reading and writing, and made with its folder if it is missing.
class CacheFile {
 public:
  explicit CacheFile(fs::path path) : path_(std::move(path)) {
    std::error_code unmade;
    fs::create_directories(path_.parent_path(), unmade);
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (unmade) errno = unmade.value();
    require(descriptor_ >= 0);
  }
  ~CacheFile() { ::close(descriptor_); }
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;

  // Some network file systems have no locks. Only a lock that someone holds is a reason to wait.
  bool try_lock() const { return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

  std::int64_t size() const { return ::lseek(descriptor_, 0, SEEK_END); }
  void clear() const { require(::ftruncate(descriptor_, 0) == 0); }

  void write(std::int64_t offset, Bytes piece) const {
    while (!piece.empty()) {
      const ssize_t written = ::pwrite(descriptor_, piece.data(), piece.size(), offset);
      require(written > 0);
      piece = piece.subspan(written);
      offset += written;
    }
  }

  // Empty at the end.
  Bytes read(std::int64_t offset, std::span<std::byte> buffer) const {
    const ssize_t count = ::pread(descriptor_, buffer.data(), buffer.size(), offset);
    require(count >= 0);
    return buffer.first(count);
  }

  void keep_as(const fs::path& name) const {
    require(::fsync(descriptor_) == 0 && ::rename(path_.c_str(), name.c_str()) == 0);
  }

 private:
  void require(bool good) const {
    if (good) return;
    throw RunError(path_.string(), ": cannot be written: ", std::strerror(errno),
                   ". Free some space, or set HF_HOME to another folder.");
  }

  fs::path path_;
  int descriptor_ = -1;
};

class BlobDownload {
 public:
  BlobDownload(RemoteRepository& remote, const RemoteFile& file, const fs::path& partial,
               const std::function<void(std::int64_t)>& progress, const std::stop_token& stop)
      : remote_(remote), file_(file), partial_(partial), progress_(progress), stop_(stop) {}

  void save_as(const fs::path& blob) const {
    // What an earlier try left may be the part that is wrong.
    for (int tries = partial_.size() > 0 ? 2 : 1; tries > 0; --tries) {
      fill();
      if (checksum() == file_.checksum) return partial_.keep_as(blob);
      partial_.clear();
    }
    throw RunError(file_.name, ": the download does not match its checksum, and was discarded. Try again.");
  }

 private:
  void fill() const {
    constexpr int most_tries_in_vain = 4;
    const auto receive = [&](std::int64_t offset, Bytes piece) {
      if (offset + std::ssize(piece) > file_.size) {
        partial_.clear();
        throw RunError(file_.name,
                       ": the server sent more than the file's size, which was discarded. Try again.");
      }
      partial_.write(offset, piece);
      progress_(offset + std::ssize(piece));
    };
    for (int in_vain = 0; partial_.size() < file_.size;) {
      const std::int64_t had = partial_.size();
      progress_(had);
      const std::string failure = remote_.transfer(file_, had, receive);
      in_vain = partial_.size() > had ? 0 : in_vain + 1;
      if (in_vain == most_tries_in_vain) {
        throw RunError(file_.name, ": the download broke off after ", readable_bytes(had), " of ",
                       readable_bytes(file_.size), ": ",
                       failure.empty() ? "the server sent no more" : failure,
                       ". Try again, and it resumes from there.");
      }
      wait_unless_stopped(in_vain * in_vain * 200ms, stop_);
    }
  }

  std::string checksum() const {
    const bool in_git = file_.checksum.size() == 40;
    Digest digest(in_git ? Digest::Kind::sha1 : Digest::Kind::sha256);
    if (in_git) digest.add(bytes_of(concat("blob ", file_.size, '\0')));
    std::vector<std::byte> buffer(1U << 20U);
    for (std::int64_t offset = 0; !stop_.stop_requested();) {
      const Bytes piece = partial_.read(offset, buffer);
      if (piece.empty()) return std::move(digest).hex();
      digest.add(piece);
      offset += std::ssize(piece);
    }
    throw Interrupted();
  }

  RemoteRepository& remote_;
  const RemoteFile& file_;
  CacheFile partial_;
  const std::function<void(std::int64_t)>& progress_;
  const std::stop_token& stop_;
};

}  // namespace

void download_file(RemoteRepository& remote, const RemoteFile& file, const CachedRepository& cache,
                   const std::function<void(std::int64_t)>& progress, const std::stop_token& stop) {
  const fs::path named = cache.snapshot(remote.commit()) / file.name;
  std::error_code absent;
  if (fs::exists(named, absent)) return;
  const CacheFile lock(cache.blob_lock(file.checksum));
  while (!lock.try_lock()) {
    const auto theirs = fs::file_size(cache.partial_blob(file.checksum), absent);
    progress(absent ? 0 : std::min(static_cast<std::int64_t>(theirs), file.size));
    wait_unless_stopped(200ms, stop);
  }
  if (fs::exists(named, absent)) return;
  if (!fs::exists(cache.blob(file.checksum), absent)) {
    BlobDownload(remote, file, cache.partial_blob(file.checksum), progress, stop)
        .save_as(cache.blob(file.checksum));
  }
  cache.link(named, file.checksum);
}

}  // namespace halftune
