#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"

// What the parsers of tensor files share. `path` is only for messages.
namespace halftune {

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[noreturn]] inline void refuse_truncated(const fs::path& path, std::uint64_t size, std::uint64_t expected) {
  throw InputError(path.string(), ": is truncated: it has ", size, " bytes and needs at least ", expected,
                   ". Download or copy it again.");
}

[[noreturn]] inline void refuse_damaged(const fs::path& path, const std::string& cause) {
  throw InputError(path.string(), ": is damaged: ", cause, ". Download or copy it again.");
}

[[noreturn]] inline void refuse_past_limit(const fs::path& path, std::uint64_t limit, std::string_view what) {
  throw InputError(path.string(), ": is past the limit of ", limit, " ", what,
                   ", which no real model comes near. Download it again, or use another file.");
}

// Reads little-endian fields in order, and refuses to step past the end.
class ByteReader {
 public:
  ByteReader(Bytes bytes, const fs::path& path) : rest_(bytes), path_(path) {}
  ByteReader(Bytes, fs::path&&) = delete;

  const fs::path& path() const { return path_; }
  Bytes rest() const { return rest_; }

  Bytes take(std::uint64_t count) {
    if (count > rest_.size()) {
      throw InputError(path_.string(), ": is truncated or damaged: a part of it lacks its last ",
                       count - rest_.size(), " bytes. Download or copy it again.");
    }
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::string_view text(std::uint64_t count) { return as_text(take(count)); }

  template <typename Number>
  Number number() {
    Number value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  // A reader of what lies that far ahead. This one stays where it is.
  ByteReader ahead(std::uint64_t count) const {
    ByteReader later = *this;
    later.take(count);
    return later;
  }

 private:
  Bytes rest_;
  const fs::path& path_;
};

}  // namespace halftune
