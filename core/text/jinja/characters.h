#pragma once

#include <cstddef>
#include <string_view>

#include "text/unicode.h"

// UTF-8 text as Python sees it.
namespace halftune::jinja {

// Of a text that is not empty.
inline std::string_view head_of(std::string_view text) { return text.substr(0, first_character(text).size); }

inline std::string_view tail_of(std::string_view text) {
  return text.substr(character_start(text, text.size() - 1));
}

inline constexpr std::string_view white_space =
    " \t\n\v\f\r\x1C\x1D\x1E\x1F\u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
    "\u2009"
    "\u200A\u2028\u2029\u202F\u205F\u3000";

inline bool is_among(std::string_view character, std::string_view set) {
  return set.find(character) != std::string_view::npos;
}

inline std::string_view strip_start(std::string_view text, std::string_view set = white_space) {
  while (!text.empty() && is_among(head_of(text), set)) text.remove_prefix(head_of(text).size());
  return text;
}

inline std::string_view strip_end(std::string_view text, std::string_view set = white_space) {
  while (!text.empty() && is_among(tail_of(text), set)) text.remove_suffix(tail_of(text).size());
  return text;
}

}  // namespace halftune::jinja
