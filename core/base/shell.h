#pragma once

#include "base/strings.h"

namespace halftune {

// As one argument of a command that the user is to type: in quotes, if a shell needs them.
inline std::string shell_word(const std::string& text) {
  const bool is_plain = text.find_first_of(" \t\n!\"#$&'()*;<>?[\\]`{|}~") == std::string::npos;
  return is_plain ? text : "'" + replace_all(text, "'", R"('\'')") + "'";
}

}  // namespace halftune
