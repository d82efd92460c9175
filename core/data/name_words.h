#pragma once

#include <string>
#include <string_view>
#include <vector>

// The words in the name of a file or folder, which hint at what it is for.
namespace halftune {

// In lower case, parted at punctuation and digits. "testset" is two words.
std::vector<std::string> words_of_name(const std::string& name);

// "AlpacaTest" is "Alpaca Test".
std::string spaced_at_capitals(const std::string& name);

// `words` are parted by spaces.
bool is_one_of(std::string_view word, std::string_view words);

}  // namespace halftune
