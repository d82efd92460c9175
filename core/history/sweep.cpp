#include <algorithm>

#include "base/error.h"
#include "history/queue.h"
#include "project/value.h"

namespace halftune {
namespace {

std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  char quote = '\0';
  bool escaped = false;
  for (const char letter : text) {
    if (quote != '\0') {
      if (letter == quote && !escaped) quote = '\0';
      escaped = quote == '"' && letter == '\\' && !escaped;
    } else if (letter == '"' || letter == '\'') {
      // Elsewhere it is an apostrophe.
      if (depth > 0 || trim(values.back()).empty()) quote = letter;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == ',' && depth <= 0) {
      values.emplace_back();
      continue;
    }
    values.back() += letter;
  }
  for (std::string& value : values) value = std::string(trim(value));
  return values;
}

// Runs of other characters become one underscore.
std::string plain_words(std::string_view text) {
  std::string words;
  for (const char letter : text) {
    if (letter == '.' || letter == '-' || word_characters.find(letter) != std::string_view::npos) {
      words += letter;
    } else if (!words.empty() && !words.ends_with('_')) {
      words += '_';
    }
  }
  if (words.ends_with('_')) words.pop_back();
  return words;
}

}  // namespace

Sweep parse_sweep(std::string_view text) {
  const std::size_t equals = text.find('=');
  Sweep sweep{.key = std::string(trim(text.substr(0, equals)))};
  if (equals != std::string_view::npos) sweep.values = split_values(text.substr(equals + 1));
  if (sweep.key.empty() || sweep.values.empty() || std::ranges::count(sweep.values, "") > 0) {
    throw InputError("The sweep \"", text, "\" lacks its key or a value. Write KEY=V1,V2,..., such as ",
                     "adapter.rank=8,16,32.");
  }
  return sweep;
}

std::string sweep_label(const std::string& key, const std::string& value) {
  constexpr std::size_t longest_value = 32;
  const std::string file = fs::path(value).stem().string();
  const bool names_file = value.ends_with(".safetensors") || value.find('/') != std::string::npos;
  const std::string shown = plain_words(names_file && !file.empty() ? file : value);
  return plain_words(key.substr(key.rfind('.') + 1) + " " + shown.substr(0, longest_value));
}

}  // namespace halftune
