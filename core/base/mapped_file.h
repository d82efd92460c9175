#pragma once

#include "base/files.h"

namespace halftune {

// A whole file, mapped read-only.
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

 private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace halftune
