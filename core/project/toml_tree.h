#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "project/value.h"

// TOML as a plain tree, so that only one source file needs the parser.
namespace halftune {

struct TomlNode {
  enum class Shape { scalar, date, array, table };

  Shape shape = Shape::scalar;
  std::string name;  // its key, when its parent is a table
  std::size_t line = 0;
  SettingValue scalar;
  std::string spelling;            // of a string: as written, with its quotes and escapes
  std::vector<TomlNode> children;  // in the order of the text
};

class TomlError : public std::runtime_error {
 public:
  TomlError(const std::string& message, std::size_t line) : std::runtime_error(message), line_(line) {}
  std::size_t line() const { return line_; }

 private:
  std::size_t line_;
};

inline constexpr std::string_view backslash_advice =
    R"(In double quotes a backslash starts an escape: put a Windows path in single quotes, as in 'D:\photos', )"
    "or use forward slashes.";

// Of its plain_toml. Throws TomlError, whose message quotes the line and gives a remedy.
TomlNode parse_toml(std::string_view written);

// What can be told of TOML without parsing it, and so of text that the parser refuses or must not see.

// A text that was copied from a web page or a chat, as it was meant: with ordinary spaces and straight
// quotes, and a code fence as a comment. Valid TOML stays as it is.
std::string plain_toml(std::string_view text);

// The text without its comments and strings, but with all its line breaks. A string with no end stays.
std::string toml_outline(std::string_view text);

// The parser recurses on dotted keys without a limit, and takes quadratic time in the number of tables.
// Throws TomlError.
void require_toml_within_limits(std::string_view text);

}  // namespace halftune
