#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "text/merge_table.h"

namespace halftune {

// CLIP's byte-pair encoding. Its ids are the 256 bytes, the same at the end of a word, then one for each
// merge.
class ClipMerges {
 public:
  // Throws InputError.
  explicit ClipMerges(const fs::path& path);

  void append_ids(std::string_view word, std::vector<std::int64_t>& ids) const;

  // By id.
  const std::vector<std::string>& spellings() const { return spellings_; }

 private:
  std::vector<std::string> spellings_;
  std::array<std::int32_t, 256> byte_ids_{};
  MergeTable merges_;
};

}  // namespace halftune
