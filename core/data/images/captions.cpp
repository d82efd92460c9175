#include "data/images/captions.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/model_files.h"
#include "base/strings.h"
#include "base/text_encoding.h"
#include "data/file_names.h"
#include "data/json_text.h"
#include "data/text_reading.h"
#include "text/unicode.h"

namespace halftune {
namespace {

bool is_punctuation(char letter) { return std::string_view(",.;:!?").find(letter) != std::string_view::npos; }

// Language models wrap their answers in these.
bool is_code_fence(std::string_view line) {
  return line.starts_with("```") &&
         line.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 3) == std::string_view::npos;
}

// Of the ECMA-48 sequence that `text` starts with, such as the colour code ESC [ 3 1 m.
std::size_t escape_length(std::string_view text) {
  if (text.starts_with("\x1B]")) return std::min(text.find_first_of("\a\x1B\n", 1), text.size());
  const bool has_parameters = text.starts_with("\x1B[");
  std::size_t end = has_parameters ? 2 : 1;
  while (end < text.size() && text[end] >= ' ' && text[end] <= (has_parameters ? '?' : '/')) ++end;
  return end < text.size() && text[end] >= '0' && text[end] <= '~' ? end + 1 : end;
}

// How many bytes at the start of `text` give way, and to what. 0: it starts with an ordinary character.
std::pair<std::size_t, std::string_view> control_at(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  if (text.front() == '\x1B') return {escape_length(text), ""};
  if (text.front() == '\t') return {1, " "};
  if (text.starts_with("\u00A0")) return {2, " "};
  for (const std::string_view line_end : {"\n", "\r", "\v", "\f", "\xC2\x85", "\u2028", "\u2029"}) {
    if (text.starts_with(line_end)) return {line_end.size(), "\n"};
  }
  if (byte(0) < ' ' || byte(0) == 0x7F) return {1, ""};
  if (byte(0) == 0xC2 && text.size() > 1 && byte(1) < 0xA0) return {2, ""};
  // Joining files leaves byte order marks inside, and copying from a web page zero-width spaces.
  return {text.starts_with("\uFEFF") || text.starts_with("\u200B") ? 3 : 0, ""};
}

std::string without_controls(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const auto [length, replacement] = control_at(text);
    kept += length == 0 ? text.substr(0, 1) : replacement;
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return kept;
}

// Captioning models answer with {"caption": "..."}. Richer JSON may be meant to train as it is.
std::string without_json_wrapper(const std::string& text) try {
  const std::size_t start = text.find('{');
  const std::size_t end = text.rfind('}');
  if (end == std::string::npos || start > end ||
      !tidy_caption(text.substr(0, start) + text.substr(end + 1)).empty()) {
    return text;
  }
  const RecordJson object = parse_json_cell(std::string_view(text).substr(start, end + 1 - start));
  const bool wraps = object.size() == 1 && object.front().is_string() &&
                     is_one_of(ascii_lower(object.begin().key()), "caption text prompt description tags");
  return wraps ? object.front().get<std::string>() : text;
} catch (const InputError&) {
  return text;
}

}  // namespace

std::string tidy_caption(std::string_view text) {
  std::string caption;
  for (const std::string& whole_line : split(without_controls(text), '\n')) {
    const std::string_view line = trim(whole_line);
    if (line.empty() || is_code_fence(line)) continue;
    if (!caption.empty() && !is_punctuation(line.front())) {
      caption += is_punctuation(caption.back()) ? " " : ", ";
    }
    caption += line;
  }
  return caption;
}

std::string caption_from(std::string_view bytes) { return tidy_caption(decode_text(bytes)); }

std::string caption_too_long(std::size_t bytes) {
  return concat("holds ", bytes, " bytes, and a caption may have ", most_caption_bytes / 1024,
                " KiB. Shorten it.");
}

std::string read_caption(const fs::path& path, const std::string& encoding) {
  std::error_code unknown;
  const std::size_t bytes = fs::file_size(path, unknown);
  if (!unknown && bytes > most_caption_bytes) throw InputError(path.string(), ": ", caption_too_long(bytes));
  const std::string content = read_file(path);
  refuse_lfs_pointer(path, content);
  refuse_other_formats(path, content);
  return tidy_caption(without_json_wrapper(decode_dataset_text(content, path.string(), encoding)));
}

std::string with_trigger(const std::string& caption, std::string_view trigger) {
  if (contains_words(caption, trigger)) return caption;
  return concat(trim(trigger), caption.empty() ? "" : ", ", caption);
}

}  // namespace halftune
