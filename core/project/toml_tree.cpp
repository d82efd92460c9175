#include "project/toml_tree.h"

#include <toml++/toml.h>

#include <algorithm>

#include "base/strings.h"
#include "base/utf8.h"

namespace halftune {
namespace {

// The parser counts lines and characters, from 1.
class SourceLines {
 public:
  explicit SourceLines(std::string_view text) : text_(text) {
    for (std::size_t offset = 0; offset < text.size(); ++offset) {
      if (!continues_character(text[offset])) characters_.push_back(offset);
      if (text[offset] == '\n') lines_.push_back(characters_.size());
    }
    characters_.push_back(text.size());
    lines_.push_back(characters_.size());
  }

  // From one column up to another, or to the end of the line.
  std::string_view part(std::size_t line, std::size_t from = 1, std::size_t to = SIZE_MAX) const {
    if (line < 1 || line >= lines_.size()) return {};
    const auto offset = [&](std::size_t column) {
      return characters_[lines_[line - 1] + std::min(column, lines_[line] - lines_[line - 1]) - 1];
    };
    return text_.substr(offset(from), offset(to) - offset(from));
  }

 private:
  std::string_view text_;
  std::vector<std::size_t> characters_;   // where each starts
  std::vector<std::size_t> lines_ = {0};  // the first character of each
};

// Only the first line of a string that has several.
std::string_view spelling_of(const toml::source_region& region, const SourceLines& lines) {
  const bool one_line = region.end.line == region.begin.line;
  return lines.part(region.begin.line, region.begin.column, one_line ? region.end.column : SIZE_MAX);
}

TomlNode plain_node(const toml::node& source, const SourceLines& lines) {
  TomlNode node{.line = source.source().begin.line};
  if (const auto* table = source.as_table()) {
    node.shape = TomlNode::Shape::table;
    for (const auto& [key, child] : *table) {
      node.children.push_back(plain_node(child, lines));
      node.children.back().name = key.str();
    }
    std::ranges::stable_sort(node.children, {}, &TomlNode::line);
  } else if (const auto* array = source.as_array()) {
    node.shape = TomlNode::Shape::array;
    for (const auto& child : *array) node.children.push_back(plain_node(child, lines));
  } else if (const auto* text = source.as_string()) {
    node.scalar = text->get();
    node.spelling = spelling_of(source.source(), lines);
  } else if (const auto* whole = source.as_integer()) {
    node.scalar = whole->get();
  } else if (const auto* real = source.as_floating_point()) {
    node.scalar = real->get();
  } else if (const auto* flag = source.as_boolean()) {
    node.scalar = flag->get();
  } else {
    node.shape = TomlNode::Shape::date;
  }
  return node;
}

std::string remedy_for(std::string_view line, std::string_view cause) {
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  const std::string bare = toml_outline(line);
  // After a straight quote that was never closed, a single one is an apostrophe.
  if (has(bare, "\u201C") || has(bare, "\u201D") || has(bare, "\u201E") ||
      ((has(bare, "\u2018") || has(bare, "\u2019")) && !has(bare, "\""))) {
    return R"(It has curly quotes, as a word processor writes them. Type straight ones, as in name = "dog".)";
  }
  if (bare.find_first_of("=[") == std::string::npos && has(trim(bare), " "))
    return "If it is a remark, put # before it or remove it. Otherwise write key = value.";
  if (has(cause, "redefine")) {
    return R"(Write each key and table once. To name a module and a part of it, quote the part: "vae.decoder".)";
  }
  if (has(line, "\"") && has(line, "\\")) return std::string(backslash_advice);
  return R"(Write key = value, with text and paths in straight quotes, as in name = "dog".)";
}

}  // namespace

TomlNode parse_toml(std::string_view written) {
  const std::string text = plain_toml(written);
  require_toml_within_limits(text);
  const SourceLines lines(text);
  try {
    return plain_node(toml::parse(text), lines);
  } catch (const toml::parse_error& error) {
    constexpr std::size_t most_shown = 120;
    const std::size_t number = error.source().begin.line;
    const std::string_view line = trim(lines.part(number));
    std::string shown(SourceLines(line).part(1, 1, most_shown));
    std::ranges::replace_if(shown, is_control, ' ');
    throw TomlError(concat(shown.empty() ? "the text" : "`" + shown + "`", " is not valid TOML (",
                           error.description(), "). ", remedy_for(line, error.description())),
                    number);
  }
}

}  // namespace halftune
