#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace halftune {
namespace {

using Code = utf8proc_int32_t;
using Codes = std::vector<Code>;

Codes codes_of(std::string_view text) {
  Codes codes;
  while (!text.empty()) {
    Code code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    codes.push_back(length > 0 ? code : Code{replacement_character});
    text.remove_prefix(length > 0 ? static_cast<std::size_t>(length) : 1);
  }
  return codes;
}

void append_utf8(std::string& text, Code code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc_NFC stops at a zero byte, and orders a run of accents in quadratic time.
Codes to_nfc(const Codes& codes) {
  Codes parts;
  for (const Code code : codes) {
    std::array<Code, 8> part{};  // No character decomposes into more than four.
    const auto count = utf8proc_decompose_char(code, part.data(), part.size(), UTF8PROC_DECOMPOSE, nullptr);
    parts.insert(parts.end(), part.begin(), part.begin() + count);
  }
  for (auto accents = parts.begin(); accents != parts.end();) {
    accents = std::find_if(accents, parts.end(), combining_class);
    const auto end = std::find_if_not(accents, parts.end(), combining_class);
    std::stable_sort(accents, end, [](Code a, Code b) { return combining_class(a) < combining_class(b); });
    accents = end;
  }
  constexpr auto compose = static_cast<utf8proc_option_t>(  // NOLINT(*EnumCastOutOfRange): a set of flags
      UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  parts.resize(static_cast<std::size_t>(utf8proc_normalize_utf32(parts.data(), std::ssize(parts), compose)));
  return parts;
}

// Marks, and the vowels and final consonants of Hangul. NFC never reaches back across any other character.
bool may_join_previous(char32_t code) {
  if (code < 0x300) return false;
  const auto category = utf8proc_category(static_cast<Code>(code));
  return (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) ||
         (code >= 0x1161 && code <= 0x1175) || (code >= 0x11A8 && code <= 0x11C2);
}

// The tokenizers library has the tables of Unicode 9. These later accents and composites are inert in its
// NFC.
bool is_too_new_to_normalize(char32_t code) {
  static constexpr std::array<std::pair<char32_t, char32_t>, 64> ranges = {
      {{0x5C8, 0x5C9},     {0x7FD, 0x7FD},     {0x897, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
       {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x1715, 0x1715},   {0x1ABF, 0x1AF0},
       {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x105C9, 0x105C9}, {0x105E4, 0x105E4}, {0x10D24, 0x10D27},
       {0x10D69, 0x10D6D}, {0x10EAB, 0x10EAC}, {0x10ECB, 0x10ECF}, {0x10EF0, 0x10EFB}, {0x10EFD, 0x10EFF},
       {0x10F46, 0x10F50}, {0x10F82, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11383, 0x11383},
       {0x11385, 0x11385}, {0x1138E, 0x1138E}, {0x11391, 0x11391}, {0x113C5, 0x113C5}, {0x113C7, 0x113C8},
       {0x113CE, 0x113D0}, {0x1145E, 0x1145E}, {0x11839, 0x1183A}, {0x11930, 0x11930}, {0x11938, 0x11938},
       {0x1193D, 0x1193E}, {0x11943, 0x11943}, {0x119E0, 0x119E0}, {0x11A34, 0x11A34}, {0x11A47, 0x11A47},
       {0x11A99, 0x11A99}, {0x11D42, 0x11D42}, {0x11D44, 0x11D45}, {0x11D97, 0x11D97}, {0x11F41, 0x11F42},
       {0x16121, 0x16128}, {0x1612F, 0x1612F}, {0x16D68, 0x16D6A}, {0x16FF0, 0x16FF1}, {0x1D127, 0x1D128},
       {0x1D250, 0x1D252}, {0x1D25B, 0x1D25C}, {0x1D25F, 0x1D25F}, {0x1D280, 0x1D281}, {0x1E08F, 0x1E08F},
       {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF}, {0x1E4EC, 0x1E4EF}, {0x1E5EE, 0x1E5EF},
       {0x1E6E3, 0x1E6E3}, {0x1E6E6, 0x1E6E6}, {0x1E6EE, 0x1E6EF}, {0x1E6F5, 0x1E6F5}}};
  if (code < ranges.front().first) return false;
  const auto* range = std::ranges::lower_bound(ranges, code, {}, &std::pair<char32_t, char32_t>::second);
  return range != ranges.end() && range->first <= code;
}

bool decomposes(char32_t code) {
  return code >= 0x80 && utf8proc_get_property(static_cast<Code>(code))->decomp_seqindex != UINT16_MAX;
}

// Letters, accents, numbers and the underscore.
bool is_in_word(Code code) {
  const auto category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_PC;
}

}  // namespace

std::string utf8_of(char32_t code) {
  std::string text;
  append_utf8(text, static_cast<Code>(code));
  return text;
}

bool is_white_space(char32_t code) {
  const auto category = utf8proc_category(static_cast<Code>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool joiner = within(0x200C, 0x200D);
  const bool enclosed_letter = within(0x24B6, 0x24E9) || within(0x1F130, 0x1F149) ||
                               within(0x1F150, 0x1F169) || within(0x1F170, 0x1F189);
  const auto signed_code = static_cast<Code>(code);
  return joiner || enclosed_letter ||
         (is_in_word(signed_code) && utf8proc_category(signed_code) != UTF8PROC_CATEGORY_NO);
}

std::string repaired_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [code, size] = first_character(bytes);
    text += code == replacement_character ? replacement_in_utf8 : bytes.substr(0, size);
    bytes.remove_prefix(size);
  }
  return text;
}

AlignedText aligned_utf8(std::string_view bytes) {
  AlignedText aligned;
  aligned.ends.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size();) {
    const auto [code, size] = first_character(bytes.substr(at));
    aligned.append(code == replacement_character ? replacement_in_utf8 : bytes.substr(at, size), at + size);
    at += size;
  }
  return aligned;
}

AlignedText in_nfc(const AlignedText& text) {
  const std::string_view all = text.text;
  AlignedText normal;
  std::size_t copied = 0;
  for (TextSpan cluster; cluster.end < all.size();) {
    const Character first = first_character(all.substr(cluster.end));
    cluster = {cluster.end, cluster.end + first.size};
    if (is_too_new_to_normalize(first.code)) continue;
    while (cluster.end < all.size()) {
      const Character next = first_character(all.substr(cluster.end));
      if (!may_join_previous(next.code) || is_too_new_to_normalize(next.code)) break;
      cluster.end += next.size;
    }
    if (cluster.size() == first.size && !decomposes(first.code)) continue;

    std::string composed;
    for (const Code code : to_nfc(codes_of(cluster.in(all)))) append_utf8(composed, code);
    if (composed == cluster.in(all)) continue;
    normal.append(text, {copied, cluster.begin});
    normal.append(composed, text.ends[cluster.end - 1]);
    copied = cluster.end;
  }
  normal.append(text, {copied, all.size()});
  return normal;
}

std::string simplify_text(std::string_view text) {
  constexpr Code capital_i_with_dot = 0x130;  // The only letter whose lower case is two characters.
  std::string simple;
  for (const Code code : to_nfc(codes_of(text))) {
    if (code == capital_i_with_dot) {
      simple += "i\u0307";
    } else if (!is_white_space(static_cast<char32_t>(code))) {
      append_utf8(simple, utf8proc_tolower(code));
    } else if (!simple.ends_with(' ')) {
      simple += ' ';
    }
  }
  return simple;
}

bool contains_words(std::string_view text, std::string_view words) {
  const Codes all = codes_of(simplify_text(text));
  const Codes sought = codes_of(trim(simplify_text(words)));
  if (sought.empty()) return true;
  const auto splits_word = [&](Codes::const_iterator at) {
    return at != all.begin() && at != all.end() && is_in_word(*(at - 1)) && is_in_word(*at);
  };
  for (auto at = all.begin();; ++at) {
    at = std::search(at, all.end(), sought.begin(), sought.end());
    if (at == all.end()) return false;
    if (!splits_word(at) && !splits_word(at + std::ssize(sought))) return true;
  }
}

}  // namespace halftune
