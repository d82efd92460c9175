#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace halftune {

MappedFile::MappedFile(const fs::path& path) : path_(path) {
  // O_NONBLOCK: opening a named pipe by mistake must not hang.
  descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) {
    throw InputError(path.string(), ": cannot be opened: ", std::strerror(errno), ". Check the path.");
  }
  struct stat status{};
  const bool regular = ::fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);
  size_ = regular ? static_cast<std::size_t>(status.st_size) : 0;
  if (size_ > 0) start_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  const int cause = errno;
  if (!regular || start_ == MAP_FAILED) ::close(descriptor_);
  if (!regular) throw InputError(path.string(), ": is not a file. Check the path.");
  if (start_ == MAP_FAILED) throw InputError(path.string(), ": cannot be read: ", std::strerror(cause), ".");
  shield_.emplace(bytes());
}

MappedFile::~MappedFile() {
  shield_.reset();
  if (size_ > 0) ::munmap(start_, size_);
  ::close(descriptor_);
}

bool MappedFile::lost_bytes() const {
  struct stat status{};
  return shield_->faulted() || (::fstat(descriptor_, &status) == 0 && std::cmp_less(status.st_size, size_));
}

std::int64_t MappedFile::write_time() const {
  struct stat status{};
  ::fstat(descriptor_, &status);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

void MappedFile::evict(Bytes part) const {
  if (part.empty()) return;
  // The page cache may hold a file in folios of this size, and a read of one byte maps a whole one.
  constexpr std::int64_t folio = 2 << 20;
  const std::int64_t offset = part.data() - bytes().data();
  const std::int64_t first = offset / folio * folio;
  const std::int64_t end = std::min(std::ssize(bytes()), rounded_up(offset + std::ssize(part), folio));
  ::madvise(static_cast<std::byte*>(start_) + first, end - first, MADV_DONTNEED);
}

}  // namespace halftune
