#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/strings.h"

namespace halftune {
namespace {

using Code = utf8proc_int32_t;
using Codes = std::vector<Code>;

Codes codes_of(std::string_view text) {
  constexpr Code replacement_character = 0xFFFD;
  Codes codes;
  while (!text.empty()) {
    Code code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    codes.push_back(length > 0 ? code : replacement_character);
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

bool is_space(Code code) {
  const auto category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, accents, numbers and the underscore.
bool is_in_word(Code code) {
  const auto category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_PC;
}

}  // namespace

std::string simplify_text(std::string_view text) {
  constexpr Code capital_i_with_dot = 0x130;  // The only letter whose lower case is two characters.
  std::string simple;
  for (const Code code : to_nfc(codes_of(text))) {
    if (code == capital_i_with_dot) {
      simple += "i\u0307";
    } else if (!is_space(code)) {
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
