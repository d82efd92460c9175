#pragma once

#include <string>

// Words in captions and prompts. They match only as whole words, in any letter case.
namespace halftune {

// Returns the text exactly as it was if it lacks the phrase. With no replacement, the gap is closed.
std::string with_phrase_replaced(const std::string& text, const std::string& phrase,
                                 const std::string& replacement);

// "ohwx dog" from "ohwx" and "dog", and from "ohwx dog" and "dog" too.
std::string trigger_with_class(const std::string& trigger, const std::string& class_words);

}  // namespace halftune
