#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace halftune {

// Gives the ids of transformers' CLIPTokenizerFast. Copies are cheap, and threads may share one.
class ClipTokenizer {
 public:
  static constexpr std::int64_t begin_id = 49406, end_id = 49407, piece_length = 77;

  // Throws InputError.
  explicit ClipTokenizer(const fs::path& merges = resource_path("clip-merges.txt"));

  // Without begin_id and end_id around them. Bytes that are not UTF-8 count as U+FFFD.
  std::vector<std::int64_t> encode(std::string_view text) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

// Cuts ids into as few 77-long pieces as hold them all (at least one): begin, up to 75 ids, end, padding.
inline std::vector<std::vector<std::int64_t>> clip_pieces(const std::vector<std::int64_t>& ids,
                                                          std::int64_t pad_id) {
  std::vector<std::vector<std::int64_t>> pieces;
  for (auto next = ids.begin(); next != ids.end() || pieces.empty();) {
    const auto end = next + std::min<std::int64_t>(ids.end() - next, ClipTokenizer::piece_length - 2);
    auto& piece = pieces.emplace_back(ClipTokenizer::piece_length, pad_id);
    piece.front() = ClipTokenizer::begin_id;
    *std::copy(next, end, piece.begin() + 1) = ClipTokenizer::end_id;
    next = end;
  }
  return pieces;
}

}  // namespace halftune
