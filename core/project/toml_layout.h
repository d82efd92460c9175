#pragma once

#include <optional>

#include "project/value.h"

// Where each part of a TOML text lies, in bytes. The parser's own regions do not tell how a table was
// written, and leave out keys and comments.
namespace halftune {

// From the top of the file. An item of an array is named by its number.
using TomlPath = TextList;

// A key and its value, or an item of an array.
struct TomlEntry {
  TomlPath path;
  std::size_t begin = 0;
  std::size_t value = 0;
  std::size_t end = 0;
  std::size_t section = 0;
  std::optional<std::size_t> container;  // the entry whose brackets or braces it is in
};

// The top of the file, or a heading and what follows it.
struct TomlSection {
  TomlPath path;
  std::size_t begin = 0;  // of the heading
  std::size_t heading_end = 0;
  std::size_t end = 0;
};

struct TomlLayout {
  std::vector<TomlEntry> entries;  // in the order of the text
  std::vector<TomlSection> sections;
};

// The text must be valid, and end each line with "\n".
TomlLayout layout_of(std::string_view text);

// Past white space, line ends and comments.
std::size_t next_token(std::string_view text, std::size_t from);

// The blanks and the comment from here to the end of the line, or nothing if anything else is there.
std::string_view line_remainder(std::string_view text, std::size_t from);

}  // namespace halftune
