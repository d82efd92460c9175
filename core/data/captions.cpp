#include "data/captions.h"

#include "base/strings.h"
#include "base/text_encoding.h"
#include "text/unicode.h"

namespace halftune {
namespace {

bool is_punctuation(char letter) { return std::string_view(",.;:!?").find(letter) != std::string_view::npos; }

}  // namespace

std::string caption_from(std::string_view bytes) {
  std::string text = decode_text(bytes);
  std::erase(text, '\0');
  std::string caption;
  for (const std::string& whole_line : split(text, '\n')) {
    const std::string_view line = trim(whole_line);
    if (line.empty()) continue;
    if (!caption.empty() && !is_punctuation(line.front())) {
      caption += is_punctuation(caption.back()) ? " " : ", ";
    }
    caption += line;
  }
  return caption;
}

std::string read_caption(const fs::path& path) { return caption_from(read_file(path)); }

std::string with_trigger(const std::string& caption, std::string_view trigger) {
  if (contains_words(caption, trigger)) return caption;
  return concat(trim(trigger), caption.empty() ? "" : ", ", caption);
}

}  // namespace halftune
