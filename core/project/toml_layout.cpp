#include "project/toml_layout.h"

#include <algorithm>

#include "base/strings.h"
#include "project/toml_tree.h"

namespace halftune {
namespace {

class LayoutScanner {
 public:
  explicit LayoutScanner(std::string_view text) : text_(text) {}

  TomlLayout scan() && {
    layout_.sections.push_back({.end = text_.size()});
    for (at_ = next_token(text_, 0); at_ < text_.size(); at_ = next_token(text_, at_)) {
      if (peek() == '[') {
        scan_heading();
      } else {
        scan_pair(layout_.sections.back().path, std::nullopt);
      }
    }
    return std::move(layout_);
  }

 private:
  char peek() const { return text_.at(at_); }
  void skip_blanks() { at_ = text_.find_first_not_of(" \t", at_); }

  bool take(std::string_view token) {
    const bool found = text_.substr(at_).starts_with(token);
    if (found) at_ += token.size();
    return found;
  }

  bool take_string() {
    const char quote = peek();
    if (quote != '"' && quote != '\'') return false;
    const bool has_lines = text_.substr(at_).starts_with(std::string(3, quote));
    const std::string delimiter(has_lines ? 3 : 1, quote);
    take(delimiter);
    while (!take(delimiter)) at_ += peek() == '\\' && quote == '"' ? 2 : 1;
    // Such a string may end in quotes of its own.
    if (has_lines) at_ = text_.find_first_not_of(quote, at_);
    return true;
  }

  TomlPath scan_key(TomlPath path) {
    do {
      skip_blanks();
      const std::size_t begin = at_;
      if (take_string()) {
        const TomlNode document = parse_toml(concat(text_.substr(begin, at_ - begin), " = 0"));
        path.push_back(document.children.at(0).name);
      } else {
        at_ = text_.find_first_of(" \t.=]", at_);
        path.emplace_back(text_.substr(begin, at_ - begin));
      }
      skip_blanks();
    } while (take("."));
    return path;
  }

  void scan_heading() {
    TomlSection section{.begin = at_, .end = text_.size()};
    const bool repeated = take("[[");
    take("[");
    section.path = scan_key({});
    take(repeated ? "]]" : "]");
    section.heading_end = at_;
    if (repeated) section.path.push_back(std::to_string(repeats_[section.path]++));
    layout_.sections.back().end = section.begin;
    layout_.sections.push_back(std::move(section));
  }

  void scan_pair(const TomlPath& table, std::optional<std::size_t> container) {
    const std::size_t begin = at_;
    const TomlPath path = scan_key(table);
    take("=");
    skip_blanks();
    scan_value(path, begin, container);
  }

  void scan_value(const TomlPath& path, std::size_t begin, std::optional<std::size_t> container) {
    const std::size_t index = layout_.entries.size();
    layout_.entries.push_back({.path = path,
                               .begin = begin,
                               .value = at_,
                               .section = layout_.sections.size() - 1,
                               .container = container});
    if (take("{")) {
      while (has_next_item("}")) scan_pair(path, index);
    } else if (take("[")) {
      TomlPath item = path;
      item.emplace_back();
      for (std::size_t number = 0; has_next_item("]"); ++number) {
        item.back() = std::to_string(number);
        scan_value(item, at_, index);
      }
    } else if (!take_string()) {
      at_ = text_.find_last_not_of(" \t", text_.find_first_of(",]}#\n", at_ + 1) - 1) + 1;
    }
    layout_.entries[index].end = at_;
  }

  bool has_next_item(std::string_view closing) {
    at_ = next_token(text_, at_);
    if (take(",")) at_ = next_token(text_, at_);
    return !take(closing);
  }

  std::string_view text_;
  std::size_t at_ = 0;
  TomlLayout layout_;
  std::map<TomlPath, std::size_t> repeats_;
};

}  // namespace

TomlLayout layout_of(std::string_view text) { return LayoutScanner(text).scan(); }

std::size_t next_token(std::string_view text, std::size_t from) {
  std::size_t at = text.find_first_not_of(" \t\n", from);
  while (at < text.size() && text[at] == '#') at = text.find_first_not_of(" \t\n", text.find('\n', at));
  return std::min(at, text.size());
}

std::string_view line_remainder(std::string_view text, std::size_t from) {
  const std::size_t next = text.find_first_not_of(" \t", from);
  if (next < text.size() && text[next] != '#' && text[next] != '\n') return {};
  return text.substr(from, text.find('\n', from) - from);
}

}  // namespace halftune
