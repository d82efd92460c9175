#include "project/toml_tree.h"

#include <toml++/toml.h>

#include <algorithm>

#include "base/strings.h"

namespace halftune {
namespace {

// The parser counts columns in characters, from 1.
std::size_t byte_offset(std::string_view line, std::size_t column) {
  for (std::size_t offset = 0; offset < line.size(); ++offset) {
    const bool starts_character = (static_cast<unsigned char>(line[offset]) & 0xC0U) != 0x80U;
    if (starts_character && --column == 0) return offset;
  }
  return line.size();
}

std::string_view line_at(const TextList& lines, std::size_t number) {
  return number >= 1 && number <= lines.size() ? lines[number - 1] : std::string_view();
}

// Only the first line of a string that has several.
std::string spelling_of(const toml::source_region& region, const TextList& lines) {
  std::string_view line = line_at(lines, region.begin.line);
  if (region.end.line == region.begin.line) line = line.substr(0, byte_offset(line, region.end.column));
  return std::string(line.substr(byte_offset(line, region.begin.column)));
}

TomlNode plain_node(const toml::node& source, const TextList& lines) {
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

std::string_view remedy_for(std::string_view line, std::string_view cause) {
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  if (has(cause, "redefine")) {
    return R"(Write each key and table once. To name a module and a part of it, quote the part: "unet.mid_block".)";
  }
  if (has(line, "\"") && has(line, "\\")) return backslash_advice;
  return R"(Write key = value, with text and paths in straight quotes, as in name = "dog".)";
}

}  // namespace

TomlNode parse_toml(std::string_view text) {
  const TextList lines = split(text, '\n');
  try {
    return plain_node(toml::parse(text), lines);
  } catch (const toml::parse_error& error) {
    constexpr std::size_t most_shown = 120;
    const std::size_t number = error.source().begin.line;
    const std::string_view line = trim(line_at(lines, number));
    std::string shown(line.substr(0, byte_offset(line, most_shown)));
    std::ranges::replace_if(shown, is_control, ' ');
    throw TomlError(concat(shown.empty() ? "the text" : "`" + shown + "`", " is not valid TOML (",
                           error.description(), "). ", remedy_for(line, error.description())),
                    number);
  }
}

}  // namespace halftune
