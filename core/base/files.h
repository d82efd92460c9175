#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace halftune {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

// Absolute and normal, so that "." and "photos/" have a name too.
fs::path without_last_slash(const fs::path& path);
inline std::string own_name(const fs::path& path) { return without_last_slash(path).filename().string(); }

// Throws InputError.
std::string read_file(const fs::path& path);

// A write that failed for want of room: on the disk, in a quota or under a limit on a file's size.
class DiskFull : public RunError {
 public:
  using RunError::RunError;
};

// Whether a write waits for the disk. A power cut can leave a file that did not wait damaged, so `no` is for
// one that has a checksum and can be made again.
enum class Sync { yes, no };

// A file that appears whole or not at all. An earlier one survives any failure. Makes missing folders.
// Throws RunError.
class AtomicFile {
 public:
  explicit AtomicFile(fs::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write_at(std::uint64_t offset, Bytes bytes);
  void commit(Sync sync = Sync::yes);

 private:
  [[noreturn]] void fail(int cause) const;

  fs::path path_;
  fs::path partial_;
  int descriptor_ = -1;
};

// As one AtomicFile.
void write_atomically(const fs::path& path, const std::vector<Bytes>& pieces, Sync sync = Sync::yes);
inline void write_atomically(const fs::path& path, std::string_view text, Sync sync = Sync::yes) {
  write_atomically(path, std::vector{bytes_of(text)}, sync);
}

// `fill` writes files into the folder that it is given. A new folder appears whole or not at all; in one that
// exists, each file does. Throws RunError, and whatever `fill` throws.
void write_folder_atomically(const fs::path& path, const std::function<void(const fs::path&)>& fill);

// As write_folder_atomically, but an earlier folder goes with all that it holds, once the new one is whole.
void replace_folder(const fs::path& path, const std::function<void(const fs::path&)>& fill);

// Of the disk on which the folder lies, or would.
std::int64_t free_bytes(const fs::path& folder);

// Throws InputError unless files can be made in the folder, which need not exist yet. Changes nothing.
void require_writable_folder(const fs::path& folder);

// Deletes what killed writers left in the folder. The caller must be its only writer.
void remove_partial_files(const fs::path& folder);

// STEM, or else STEM-2, STEM-3, ...
fs::path first_free_path(const fs::path& stem, const std::string& extension = "");

// $XDG_CACHE_HOME/halftune and $XDG_DATA_HOME/halftune
fs::path cache_folder();
fs::path data_folder();

// A file that is installed with the product, such as the CLIP vocabulary.
fs::path resource_path(const fs::path& name);

// Whether it is in that folder or below, by the names alone. A folder is not inside itself.
inline bool lies_inside(const fs::path& path, const fs::path& folder) {
  if (path.empty() || folder.empty()) return false;
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && relative != "." && *relative.begin() != "..";
}

}  // namespace halftune
