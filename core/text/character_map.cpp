#include "text/character_map.h"

#include <openssl/evp.h>

#include <cstring>

#include "base/error.h"
#include "text/unicode.h"

namespace halftune {

CharacterMap::CharacterMap(const std::string& base64) : graphemes_(R"(\X)") {
  std::string bytes(base64.size(), '\0');
  const std::int64_t size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(base64.data()), static_cast<int>(base64.size()));
  std::uint32_t trie_bytes = 0;
  constexpr std::int64_t unit = sizeof trie_bytes;
  if (size >= unit) std::memcpy(&trie_bytes, bytes.data(), unit);
  if (trie_bytes < unit || unit + trie_bytes > size) throw InputError("its table of characters is damaged");
  trie_.resize(trie_bytes / unit);
  std::memcpy(trie_.data(), bytes.data() + unit, trie_.size() * unit);
  replacements_ = bytes.substr(unit + trie_bytes, size - unit - trie_bytes);
}

std::optional<std::string> CharacterMap::replacement_of(std::string_view text) const {
  constexpr std::uint32_t is_value = 1U << 31U, has_leaf = 1U << 8U, is_far = 1U << 9U;
  const auto offset = [](std::uint32_t unit) { return unit >> 10U << ((unit & is_far) >> 6U); };
  std::size_t node = offset(trie_.front());
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    node ^= byte;
    if (byte == 0 || node >= trie_.size() || (trie_[node] & (is_value | 0xFFU)) != byte) break;
    const std::uint32_t unit = trie_[node];
    node ^= offset(unit);
    if ((unit & has_leaf) == 0 || node >= trie_.size()) continue;
    const std::size_t start = std::min<std::size_t>(trie_[node] & ~is_value, replacements_.size());
    return repaired_utf8(replacements_.c_str() + start);
  }
  return std::nullopt;
}

// As in the tokenizers library, a short grapheme is replaced whole, and any other a character at a time.
AlignedText CharacterMap::operator()(const AlignedText& text) const {
  constexpr std::size_t longest_whole = 5;
  AlignedText mapped;
  const auto replace = [&](TextSpan span) {
    const auto replacement = replacement_of(span.in(text.text));
    if (replacement) mapped.append(*replacement, text.ends[span.end - 1]);
    return replacement.has_value();
  };
  for (const TextSpan grapheme : graphemes_.matches(text.text)) {
    if (grapheme.size() <= longest_whole && replace(grapheme)) continue;
    for (TextSpan one{grapheme.begin, grapheme.begin}; one.end < grapheme.end; one.begin = one.end) {
      one.end += first_character(std::string_view(text.text).substr(one.begin)).size;
      if (!replace(one)) mapped.append(text, one);
    }
  }
  return mapped;
}

}  // namespace halftune
