#include "history/liveness_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "base/error.h"

// Open file description locks, unlike flock, can be tested without being taken. Unlike the older fcntl
// locks, they also hold between the threads of one process.
namespace halftune {
namespace {

fs::path liveness_lock_file(const fs::path& database) { return database.string() + "-lock"; }

struct flock one_byte(std::int64_t slot, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
}

int open_liveness_lock_file(const fs::path& file) {
  std::error_code reported_on_opening;
  fs::create_directories(file.parent_path(), reported_on_opening);
  return ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
}

RunError locking_error(const fs::path& file, int cause) {
  return RunError(file.string(), ": cannot be locked: ", std::strerror(cause),
                  ". Set XDG_DATA_HOME to a folder on a local disk that you may write to.");
}

}  // namespace

std::int64_t LivenessLock::unique_slot() {
  constexpr std::int64_t first_unnamed = 256;
  std::random_device source;
  return std::uniform_int_distribution<std::int64_t>(first_unnamed, INT64_MAX - 1)(source);
}

LivenessLock::LivenessLock(const fs::path& database)
    : file_(liveness_lock_file(database)), descriptor_(open_liveness_lock_file(file_)) {
  if (descriptor_ < 0) throw locking_error(file_, errno);
}

LivenessLock::~LivenessLock() { ::close(descriptor_); }

bool LivenessLock::take(std::int64_t slot) {
  struct flock lock = one_byte(slot, F_WRLCK);
  if (::fcntl(descriptor_, F_OFD_SETLK, &lock) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw locking_error(file_, errno);
}

void LivenessLock::release(std::int64_t slot) const {
  struct flock lock = one_byte(slot, F_UNLCK);
  ::fcntl(descriptor_, F_OFD_SETLK, &lock);
}

bool LivenessLock::is_taken(const fs::path& database, std::int64_t slot) {
  const int descriptor = ::open(liveness_lock_file(database).c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  struct flock lock = one_byte(slot, F_WRLCK);
  const bool taken = ::fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  ::close(descriptor);
  return taken;
}

}  // namespace halftune
