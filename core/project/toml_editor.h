#pragma once

#include <string>
#include <string_view>

#include "project/settings_merge.h"
#include "project/toml_layout.h"

namespace halftune {

// Changes a valid TOML text in place, in whichever way each of its tables is written. Values are given as
// TOML. It knows nothing of settings.
class TomlEditor {
 public:
  // Lines end with "\n".
  explicit TomlEditor(std::string text);

  std::string text() const;

  bool holds_table(const TomlPath& path) const;
  bool holds_array(const TomlPath& path) const;

  // Of all in the table that is not itself a table or an array.
  std::vector<TomlPath> values_under(const TomlPath& table) const;

  // A new key takes the place of a line "# key = PLACEHOLDER", or else follows the others of its table.
  void set(const TomlPath& path, const std::string& value, const std::string& placeholder = "");

  // With all that it holds, and the comments at the ends of its lines.
  void erase(const TomlPath& path);
  void move(const TomlPath& from, const TomlPath& to);

  // Of an array of values. An item with no spelling keeps that of its origin.
  void set_items(const TomlPath& array, TextList spellings, const Origins& origins);

  // Makes a table at the top of the file the one item of an array.
  void make_repeatable(const std::string& table);

  // Of an array of tables at the top of the file, of which at least one stays. New ones are empty.
  void arrange_tables(const std::string& array, const Origins& origins);

 private:
  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  std::optional<std::size_t> find_entry(const TomlPath& path) const;
  std::optional<std::size_t> find_section(const TomlPath& path) const;
  bool opens_with(const TomlEntry& entry, char bracket) const { return text_[entry.value] == bracket; }
  std::string slice(Span span) const { return text_.substr(span.begin, span.end - span.begin); }
  std::size_t line_begin(std::size_t at) const;
  std::size_t next_line(std::size_t at) const { return text_.find('\n', at) + 1; }
  bool is_blank_line(std::size_t begin) const;
  bool is_comment_line(std::size_t begin, std::optional<std::size_t> container = {}) const;
  std::string comment_lines_in(std::size_t entry) const;
  Span block_of(std::size_t section) const;

  void replace(Span span, const std::string& text);
  void replace_before_comment(Span span, const std::string& text);
  void append_heading(const std::string& heading);
  bool add_inside_braces(const TomlPath& path, const std::string& value);
  bool replace_placeholder(std::size_t section, const std::string& key, const std::string& placeholder,
                           const std::string& value);
  void add_line(const TomlPath& path, const std::string& value, const std::string& placeholder);
  void add_comment(const TomlPath& path, const std::string& comment);
  void erase_entry(std::size_t index);

  std::string text_;
  bool final_line_end_;
  TomlLayout layout_;
};

// The inverse of decode_text for an edited text: in the encoding of `original`, and with its byte order mark
// and line ends.
std::string encoded_like(std::string_view original, const std::string& text);

}  // namespace halftune
