#pragma once

#include <cstdint>
#include <optional>

#include "base/files.h"

namespace halftune {

// Reading a page that a mapped file no longer has raises SIGBUS. While this lives, such a page of that
// mapping becomes zeros instead, and the fault is noted.
class FaultShield {
 public:
  explicit FaultShield(Bytes mapping);
  ~FaultShield();
  FaultShield(const FaultShield&) = delete;
  FaultShield& operator=(const FaultShield&) = delete;

  bool faulted() const;

  struct Slot;

 private:
  Slot* slot_ = nullptr;  // null if too many mappings are shielded already
};

// A whole file, mapped read-only. If it shrinks meanwhile, what is gone reads as zeros instead of killing the
// process.
class MappedFile {
 public:
  // Throws InputError.
  explicit MappedFile(const fs::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  Bytes bytes() const { return {static_cast<const std::byte*>(start_), size_}; }

  // Takes a part of the file out of resident memory. It stays readable.
  void evict(Bytes part) const;

  const fs::path& path() const { return path_; }

  // Whether some of what was mapped has been lost, even if the file has grown back since.
  bool lost_bytes() const;

  // Changes when the file is written to in place. Replacing or deleting it leaves the mapping as it was.
  std::int64_t write_time() const;

 private:
  fs::path path_;
  int descriptor_ = -1;
  void* start_ = nullptr;
  std::size_t size_ = 0;
  std::optional<FaultShield> shield_;
};

}  // namespace halftune
