#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/seeds.h"

// What kohya's trainers and ai-toolkit read in a caption as an instruction, and not as words.
namespace halftune {

// The tags before the first and after the second are neither shuffled nor dropped.
inline constexpr std::string_view fixed_tags_mark = "|||";

bool has_wildcards(std::string_view caption);
bool has_trigger_mark(std::string_view caption);

// With one choice for each {a|b}, and the trigger for each [trigger]. Without `random`, the first choices.
std::string filled_caption(const std::string& caption, std::string_view trigger, Random* random = nullptr);

// With commas for ||| and for ;;;, which joins tags that are shuffled and dropped as one.
std::string without_separators(const std::string& caption);

// The marks of other programs in it, such as (word:1.2) or JSON, which do nothing in training.
std::vector<std::string> idle_marks(const std::string& caption);

}  // namespace halftune
