#include "text/clip_merges.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/process.h"
#include "text/vocabulary.h"

namespace halftune {
namespace {

constexpr std::size_t byte_count = 256;
constexpr std::size_t merge_count = 48'894;

}  // namespace

ClipMerges::ClipMerges(const fs::path& path) : spellings_(2 * byte_count) {
  using Id = std::int32_t;
  std::unordered_map<std::string, Id> spelled_ids(2 * byte_count + merge_count);

  std::array<unsigned char, byte_count> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  std::stable_partition(bytes.begin(), bytes.end(), is_visible_byte);
  for (std::size_t id = 0; id < byte_count; ++id) {
    const std::string& spelling = spelling_of_byte(bytes[id]);
    byte_ids_[bytes[id]] = spelled_ids[spellings_[id] = spelling] = static_cast<Id>(id);
    spelled_ids[spellings_[byte_count + id] = spelling + "</w>"] = static_cast<Id>(byte_count + id);
  }

  const auto refuse = [&](const std::string& cause) {
    return InputError(path.string(), ": is not CLIP's list of merges: ", cause, ". ", reinstall_remedy);
  };
  const std::vector<std::string> lines = split(trim(read_file(path)), '\n');
  if (lines.size() <= merge_count) throw refuse(concat("it has fewer than ", merge_count, " merges"));
  std::vector<MergeTable::Merge> merges;
  for (std::size_t rank = 0; rank < merge_count; ++rank) {
    const std::vector<std::string> pair = split(trim(lines[rank + 1]), ' ');
    const auto left = spelled_ids.find(pair.front());
    const auto right = spelled_ids.find(pair.back());
    if (pair.size() != 2 || left == spelled_ids.end() || right == spelled_ids.end()) {
      throw refuse(concat("line ", rank + 2, " is not a pair of known symbols"));
    }
    const auto id = static_cast<Id>(2 * byte_count + rank);
    merges.push_back({left->second, right->second, id});
    spelled_ids.emplace(spellings_.emplace_back(pair.front() + pair.back()), id);
  }
  merges_ = MergeTable(std::move(merges));
}

void ClipMerges::append_ids(std::string_view word, std::vector<std::int64_t>& ids) const {
  if (word.empty()) return;
  std::vector<BpeSymbol> symbols;
  symbols.reserve(word.size());
  for (const char byte : word) symbols.push_back({byte_ids_[static_cast<unsigned char>(byte)]});
  symbols.back().id += byte_count;
  merges_.merge(symbols);
  for (const BpeSymbol& symbol : symbols) ids.push_back(symbol.id);
}

}  // namespace halftune
