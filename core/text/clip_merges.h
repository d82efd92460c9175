#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/files.h"

namespace halftune {

// CLIP's byte-pair encoding. Its ids are the 256 bytes, the same at the end of a word, then one for each
// merge.
class ClipMerges {
 public:
  // Throws InputError.
  explicit ClipMerges(const fs::path& path);

  void append_ids(std::string_view word, std::vector<std::int64_t>& ids) const;

 private:
  using Id = std::uint16_t;
  static std::uint32_t pair_key(Id left, Id right) { return std::uint32_t{left} << 16U | right; }

  std::array<Id, 256> byte_ids_{};
  std::unordered_map<std::uint32_t, Id> merged_ids_;
};

}  // namespace halftune
