#include "data/images/caption_marks.h"

#include "base/strings.h"
#include "data/images/tags.h"
#include "text/regex.h"

namespace halftune {
namespace {

std::vector<TextSpan> trigger_marks_in(std::string_view caption) {
  static const Regex marks(R"(\[name\]|(?i:\[trigger(?:[_ ]?word)?\]|<trigger(?:[_ ]?word)?>)"
                           R"(|\{\{?trigger(?:[_ ]?word)?\}\}?))");
  if (caption.find_first_of("[<{") == std::string_view::npos) return {};
  return marks.matches(caption);
}

std::string with_trigger_filled_in(std::string_view caption, std::string_view trigger) {
  std::string text;
  std::size_t done = 0;
  for (const auto& [begin, end] : trigger_marks_in(caption)) {
    text.append(caption.substr(done, begin - done)).append(trigger);
    done = end;
  }
  return text.append(caption.substr(done));
}

// Braces with no bar between them are text, and so are doubled ones and those of JSON.
std::string with_wildcards_drawn(std::string_view caption, Random* random) {
  std::string text;
  std::vector<std::size_t> opened;
  while (!caption.empty()) {
    const std::size_t length = caption.starts_with("{{") ? 2 : 1;
    if (length == 1 && caption.front() == '{') opened.push_back(text.size());
    text += caption.substr(0, length);
    caption.remove_prefix(length);
    if (text.back() != '}' || opened.empty()) continue;
    const std::size_t start = opened.back();
    opened.pop_back();
    const std::string_view inside = std::string_view(text).substr(start + 1, text.size() - start - 2);
    if (inside.find('|') == std::string_view::npos || inside.find("\":") != std::string_view::npos) continue;
    const std::vector<std::string> choices = split(inside, '|');
    text.resize(start);
    text += choices[random == nullptr ? 0 : random->below(choices.size())];
  }
  return text;
}

}  // namespace

bool has_wildcards(std::string_view caption) { return with_wildcards_drawn(caption, nullptr) != caption; }

bool has_trigger_mark(std::string_view caption) { return !trigger_marks_in(caption).empty(); }

std::string filled_caption(const std::string& caption, std::string_view trigger, Random* random) {
  std::string text = with_wildcards_drawn(caption, random);
  if (text != caption) text = replace_all(replace_all(text, "{{", "{"), "}}", "}");
  text = with_trigger_filled_in(text, trim(trigger));
  // An empty choice leaves its commas and spaces behind.
  return text == caption ? text : replace_all(join(tags_of(text), ", "), "  ", " ");
}

std::string without_separators(const std::string& caption) {
  const std::string text = replace_all(replace_all(caption, fixed_tags_mark, ","), ";;;", ",");
  return text == caption ? text : join(tags_of(text), ", ");
}

std::vector<std::string> idle_marks(const std::string& caption) {
  static const Regex marks(
      R"((?<!\\)\([^():]{1,80}: ?[0-2]?\.\d+\)|<(?:lora|lyco|hypernet):[^<>]{1,80}>)"
      R"(|(?<![A-Za-z0-9_])__[A-Za-z][A-Za-z0-9_/-]{0,80}__|\[filewords\])"
      R"(|(?<![A-Za-z])BREAK(?![A-Za-z])|\{\}|(?<=\d)\$\$)"
      // Placeholders, the start of JSON, and the tags of HTML and of chat models.
      R"(|(?i:[\[{](?:subject|class|token|name|concept|instance|caption|prompt)[\]}]))"
      R"(|\{[, ]*["'][^"']{1,40}["'] ?:|\A\[[, ]*"|</[A-Za-z]{1,20}>|<\|[a-z_]{2,30}\|>|\{\\rtf)");
  std::vector<std::string> found;
  for (const auto& [begin, end] : marks.matches(caption)) found.push_back(caption.substr(begin, end - begin));
  return found;
}

}  // namespace halftune
