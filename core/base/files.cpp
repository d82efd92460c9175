#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/process.h"

namespace halftune {
namespace {

constexpr std::string_view partial_suffix = ".halftune-partial";

// A rename survives a power cut only once its folder is synced.
void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

fs::path partial_path_in(const fs::path& folder) {
  static std::atomic<unsigned> serial = 0;
  // Processes on different machines may share a folder and an id.
  static const unsigned token = std::random_device()();
  return folder / concat(".", ::getpid(), "-", token, "-", serial++, partial_suffix);
}

fs::path nearest_existing(const fs::path& folder) {
  std::error_code unknown;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, unknown) && existing.has_relative_path()) existing = existing.parent_path();
  return existing;
}

[[noreturn]] void fail_to_write(const fs::path& path, int cause) {
  const std::string problem = concat(path.string(), ": cannot be written: ", std::strerror(cause));
  if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG) throw DiskFull(problem, ". Free some space.");
  throw RunError(problem, ". Choose a folder that you may write to.");
}

// If the work fails, the partial folder goes, and the error names the folder that was meant.
void with_partial_folder(const fs::path& partial, const fs::path& whole, const std::function<void()>& work) {
  std::error_code ignored;
  try {
    work();
  } catch (const fs::filesystem_error& error) {
    fs::remove_all(partial, ignored);
    fail_to_write(whole, error.code().value());
  } catch (const DiskFull& error) {
    fs::remove_all(partial, ignored);
    throw DiskFull(replace_all(error.what(), partial.string(), whole.string()));
  } catch (const RunError& error) {
    fs::remove_all(partial, ignored);
    throw RunError(replace_all(error.what(), partial.string(), whole.string()));
  } catch (...) {
    fs::remove_all(partial, ignored);
    throw;
  }
  sync_folder(partial.parent_path());
}

fs::path xdg_folder(const char* variable, const char* usual) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && fs::path(chosen).is_absolute()) return fs::path(chosen) / "halftune";
  const char* home = std::getenv("HOME");
  return (home != nullptr ? fs::path(home) / usual : fs::temp_directory_path()) / "halftune";
}

}  // namespace

fs::path without_last_slash(const fs::path& path) {
  return (fs::absolute(path) / "").lexically_normal().parent_path();
}

std::string read_file(const fs::path& path) {
  const MappedFile file(path);
  if (file.bytes().empty()) return {};
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)), partial_(partial_path_in(fs::absolute(path_).parent_path())) {
  std::error_code unmade;
  fs::create_directories(partial_.parent_path(), unmade);
  descriptor_ = ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail(unmade ? unmade.value() : errno);
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  ::unlink(partial_.c_str());
}

void AtomicFile::write_at(std::uint64_t offset, Bytes bytes) {
  if (::lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) fail(errno);
  const std::size_t count = bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail(errno);
    bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
  // The disk then works while the next part is made. Any error comes again in commit.
  constexpr std::size_t large_part = std::size_t{1} << 19U;
  if (count >= large_part)
    ::sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(count),
                      SYNC_FILE_RANGE_WRITE);
}

void AtomicFile::commit(Sync sync) {
  if (sync == Sync::yes && ::fsync(descriptor_) != 0) fail(errno);
  if (::rename(partial_.c_str(), path_.c_str()) != 0) fail(errno);
  if (sync == Sync::yes) sync_folder(partial_.parent_path());
}

void AtomicFile::fail(int cause) const { fail_to_write(path_, cause); }

void write_atomically(const fs::path& path, const std::vector<Bytes>& pieces, Sync sync) {
  AtomicFile file(path);
  std::uint64_t offset = 0;
  for (const Bytes piece : pieces) {
    file.write_at(offset, piece);
    offset += piece.size();
  }
  file.commit(sync);
}

void write_folder_atomically(const fs::path& path, const std::function<void(const fs::path&)>& fill) {
  std::error_code unknown;
  const fs::path whole = without_last_slash(path);
  const bool exists = fs::is_directory(whole, unknown);
  const fs::path partial = partial_path_in(exists ? whole : whole.parent_path());
  with_partial_folder(partial, whole, [&] {
    fill(partial);
    if (exists) {
      for (const auto& entry : fs::directory_iterator(partial))
        fs::rename(entry, whole / entry.path().filename());
      fs::remove(partial);
    } else {
      fs::rename(partial, whole);
    }
  });
}

void replace_folder(const fs::path& path, const std::function<void(const fs::path&)>& fill) {
  std::error_code unknown;
  if (!fs::is_directory(path, unknown) || fs::is_empty(path, unknown)) {
    write_folder_atomically(path, fill);
    return;
  }
  const fs::path whole = fs::canonical(path);
  const fs::path partial = partial_path_in(whole.parent_path());
  with_partial_folder(partial, whole, [&] {
    fill(partial);
    if (::renameat2(AT_FDCWD, partial.c_str(), AT_FDCWD, whole.c_str(), RENAME_EXCHANGE) != 0) {
      // Not every file system can exchange. Should the process die in between, the old folder is kept.
      const fs::path aside = first_free_path(whole.string() + "-replaced");
      fs::rename(whole, aside);
      fs::rename(partial, whole);
      fs::rename(aside, partial);
    }
    fs::remove_all(partial, unknown);
  });
}

std::int64_t free_bytes(const fs::path& folder) {
  std::error_code unknown;
  return static_cast<std::int64_t>(
      std::min<std::uintmax_t>(fs::space(nearest_existing(folder), unknown).available, INT64_MAX));
}

void require_writable_folder(const fs::path& folder) {
  std::error_code unknown;
  const fs::path existing = nearest_existing(folder);
  if (!fs::is_directory(existing, unknown)) {
    throw InputError(existing.string(), ": is a file, where a folder is needed. Choose another folder.");
  }
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    throw InputError(existing.string(), ": cannot be written to: ", std::strerror(errno),
                     ". Choose another folder.");
  }
}

void remove_partial_files(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().string().ends_with(partial_suffix)) fs::remove_all(entry.path(), ignored);
  }
}

fs::path first_free_path(const fs::path& stem, const std::string& extension) {
  fs::path path = stem.string() + extension;
  std::error_code unknown;
  for (int number = 2; fs::exists(path, unknown); ++number)
    path = concat(stem.string(), "-", number, extension);
  return path;
}

fs::path cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }
fs::path data_folder() { return xdg_folder("XDG_DATA_HOME", ".local/share"); }

fs::path resource_path(const fs::path& name) {
  fs::path path = installation_folder() / "share/halftune-resources" / name;
  if (!fs::exists(path)) throw RunError(path.string(), " is missing. ", reinstall_remedy);
  return path;
}

}  // namespace halftune
