#include "data/name_words.h"

#include <algorithm>

#include "base/strings.h"

namespace halftune {

std::vector<std::string> words_of_name(const std::string& name) {
  constexpr std::string_view separators = "-._()[]0123456789";
  std::string spaced = ascii_lower(name);
  std::ranges::replace_if(
      spaced, [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ' ');
  std::vector<std::string> words;
  for (std::string word : split(spaced, ' ')) {
    for (const std::string_view ending : {"set", "data", "dataset", "split"}) {
      if (!word.ends_with(ending)) continue;
      const std::string start = word.substr(0, word.size() - ending.size());
      if (!is_one_of(start, "train training test testing val valid validation eval dev holdout")) continue;
      words.push_back(start);
      word = ending;
    }
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

std::string spaced_at_capitals(const std::string& name) {
  std::string spaced;
  for (const char letter : name) {
    if (letter >= 'A' && letter <= 'Z' && !spaced.empty() && spaced.back() >= 'a' && spaced.back() <= 'z')
      spaced += ' ';
    spaced += letter;
  }
  return spaced;
}

bool is_one_of(std::string_view word, std::string_view words) {
  return (" " + std::string(words) + " ").find(" " + std::string(word) + " ") != std::string::npos;
}

}  // namespace halftune
