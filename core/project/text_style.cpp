#include "base/strings.h"
#include "base/text_encoding.h"
#include "project/settings_merge.h"
#include "project/toml_editor.h"

namespace halftune {
namespace {

TextList line_ends_of(std::string_view text) {
  TextList ends;
  char previous = 0;
  for (const char letter : text) {
    if (letter == '\n' && previous == '\r') {
      ends.back() += letter;
    } else if (letter == '\n' || letter == '\r') {
      ends.emplace_back(1, letter);
    }
    previous = letter;
  }
  return ends;
}

// A new line ends as the one before it.
std::string with_line_ends(const std::string& text, const std::string& earlier, const TextList& ends) {
  const TextList lines = split(text, '\n');
  const Origins origins = find_origins(split(earlier, '\n'), lines);
  std::string end = ends.empty() ? "\n" : ends.front();
  std::string result;
  for (std::size_t index = 0; index + 1 < lines.size(); ++index) {
    if (origins[index] && *origins[index] < ends.size()) end = ends[*origins[index]];
    // After a lone CR, an empty line's LF would not count as a line.
    result += lines[index] + (lines[index].empty() && result.ends_with('\r') && end == "\n" ? "\r" : end);
  }
  return result + lines.back();
}

}  // namespace

std::string encoded_like(std::string_view original, const std::string& text) {
  const std::string encoding = marked_encoding(original);
  const TextList ends = line_ends_of(recode_text(original, encoding, "UTF-8"));
  return concat(byte_order_mark(original),
                recode_text(with_line_ends(text, decode_text(original), ends), "UTF-8", encoding));
}

}  // namespace halftune
