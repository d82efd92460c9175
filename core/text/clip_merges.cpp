#include "text/clip_merges.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <queue>
#include <utility>

#include "base/error.h"

namespace halftune {
namespace {

constexpr std::size_t byte_count = 256;
constexpr std::size_t merge_count = 48'894;

bool is_visible(std::size_t byte) { return (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD); }

std::string utf8_of(std::size_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  return {static_cast<char>(0xC0U | code >> 6U), static_cast<char>(0x80U | (code & 0x3FU))};
}

}  // namespace

ClipMerges::ClipMerges(const fs::path& path) {
  std::unordered_map<std::string, Id> spelled_ids(2 * byte_count + merge_count);

  // Visible bytes come first and are spelled as themselves. The others are spelled from U+0100 up.
  std::array<std::size_t, byte_count> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  std::stable_partition(bytes.begin(), bytes.end(), is_visible);
  std::size_t next_stand_in = 0x100;
  for (std::size_t id = 0; id < byte_count; ++id) {
    const std::string spelling = utf8_of(is_visible(bytes[id]) ? bytes[id] : next_stand_in++);
    byte_ids_[bytes[id]] = spelled_ids[spelling] = static_cast<Id>(id);
    spelled_ids[spelling + "</w>"] = static_cast<Id>(byte_count + id);
  }

  const auto refuse = [&](const std::string& cause) {
    return InputError(path.string(), ": is not CLIP's list of merges: ", cause,
                      ". Delete it and run ./run again to restore it.");
  };
  const std::vector<std::string> lines = split(trim(read_file(path)), '\n');
  if (lines.size() <= merge_count) throw refuse(concat("it has fewer than ", merge_count, " merges"));
  merged_ids_.reserve(merge_count);
  for (std::size_t rank = 0; rank < merge_count; ++rank) {
    const std::vector<std::string> pair = split(trim(lines[rank + 1]), ' ');
    const auto left = spelled_ids.find(pair.front());
    const auto right = spelled_ids.find(pair.back());
    if (pair.size() != 2 || left == spelled_ids.end() || right == spelled_ids.end()) {
      throw refuse(concat("line ", rank + 2, " is not a pair of known symbols"));
    }
    const auto id = static_cast<Id>(2 * byte_count + rank);
    merged_ids_.emplace(pair_key(left->second, right->second), id);
    spelled_ids.emplace(pair.front() + pair.back(), id);
  }
}

// Merges the best-ranked pair, leftmost first, until none is left. A linked list and a heap keep that n log
// n.
void ClipMerges::append_ids(std::string_view word, std::vector<std::int64_t>& ids) const {
  if (word.empty()) return;
  struct Symbol {
    Id id;
    std::size_t previous, next;
  };
  const std::size_t none = word.size();
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  for (std::size_t at = 0; at < word.size(); ++at) {
    symbols.push_back({byte_ids_[static_cast<unsigned char>(word[at])], at == 0 ? none : at - 1, at + 1});
  }
  symbols.back().id += byte_count;

  const auto merged_with_next = [&](std::size_t at) -> std::optional<Id> {
    if (at == none || symbols[at].next == none) return std::nullopt;
    const auto found = merged_ids_.find(pair_key(symbols[at].id, symbols[symbols[at].next].id));
    return found == merged_ids_.end() ? std::nullopt : std::optional(found->second);
  };
  using Candidate = std::pair<Id, std::size_t>;  // Ids rise with rank.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](std::size_t at) {
    if (const auto id = merged_with_next(at)) candidates.emplace(*id, at);
  };

  for (std::size_t at = 0; at < word.size(); ++at) offer(at);
  while (!candidates.empty()) {
    const auto [id, at] = candidates.top();
    candidates.pop();
    if (merged_with_next(at) != id) continue;  // An earlier merge took one of the two.
    Symbol& symbol = symbols[at];
    symbol.id = id;
    symbol.next = std::exchange(symbols[symbol.next].next, none);
    if (symbol.next != none) symbols[symbol.next].previous = at;
    offer(symbol.previous);
    offer(at);
  }
  for (std::size_t at = 0; at != none; at = symbols[at].next) ids.push_back(symbols[at].id);
}

}  // namespace halftune
