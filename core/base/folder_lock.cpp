#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/hash.h"

namespace halftune {
namespace {

InputError folder_in_use(const fs::path& folder) {
  return InputError(folder.string(), ": another run is using this folder. Wait for it, or choose another.");
}

// A file manager deletes by moving, to one of the places that freedesktop.org specifies.
bool lies_in_trash(const fs::path& path) {
  const std::string text = path.string();
  return text.find("/Trash/files/") != std::string::npos || text.find("/.Trash/") != std::string::npos ||
         text.find("/.Trash-") != std::string::npos;
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder) : place_(folder) {
  take_folder();
  if (take_path()) return;
  ::close(folder_);
  ::close(path_);
  throw folder_in_use(folder);
}

FolderLock::~FolderLock() {
  ::close(folder_);
  ::close(path_);
}

fs::path FolderLock::anchor() const { return concat("/proc/self/fd/", folder_); }

FolderLock::Change FolderLock::follow() {
  std::error_code gone;
  if (fs::equivalent(place_, anchor(), gone)) return Change::none;
  const fs::path now = fs::read_symlink(anchor(), gone);
  if (fs::equivalent(now, anchor(), gone) && !lies_in_trash(now)) {
    place_ = now;
    take_path();
    return Change::moved;
  }
  if (fs::read_symlink(anchor(), gone) != now) return follow();
  take_folder();
  return Change::made_again;
}

void FolderLock::take_folder() {
  std::error_code failure;
  fs::create_directories(place_, failure);
  const int folder = ::open(place_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) {
    throw InputError(place_.string(),
                     ": cannot be used as a folder: ", failure ? failure.message() : std::strerror(errno),
                     ". Choose another.");
  }
  // Some network file systems have no locks. Only a lock that someone holds is a reason to refuse.
  if (::flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(folder);
    throw folder_in_use(place_);
  }
  if (folder_ < 0) {
    folder_ = folder;
    return;
  }
  // The anchor stays the same.
  ::dup3(folder, folder_, O_CLOEXEC);
  ::close(folder);
}

// The root is the one folder that every process can open and nobody can delete, so a path is held as a lock
// on one byte of it. A folder takes only shared locks, but tells whether anyone else has one.
bool FolderLock::take_path() {
  std::error_code unknown;
  const std::string hash = Hasher().add(fs::weakly_canonical(place_, unknown).string()).hex();
  struct flock byte{};
  byte.l_type = F_RDLCK;
  byte.l_start = std::stoll(hash.substr(0, 15), nullptr, 16);
  byte.l_len = 1;
  ::close(std::exchange(path_, ::open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
  ::fcntl(path_, F_OFD_SETLK, &byte);
  byte.l_type = F_WRLCK;
  return ::fcntl(path_, F_OFD_GETLK, &byte) != 0 || byte.l_type == F_UNLCK;
}

}  // namespace halftune
