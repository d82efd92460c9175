#pragma once

#include <string>
#include <string_view>

// What can be told of TOML without parsing it, and so of text that the parser refuses or must not see.
namespace halftune {

// The text without its comments and strings, but with all its line breaks. A string with no end stays.
std::string toml_outline(std::string_view text);

// The parser recurses on dotted keys without a limit, and takes quadratic time in the number of tables.
// Throws TomlError.
void require_toml_within_limits(std::string_view text);

}  // namespace halftune
