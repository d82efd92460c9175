#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/aligned_text.h"
#include "text/regex.h"

namespace halftune {

// SentencePiece's table of replacements, which a tokenizer.json calls "Precompiled".
class CharacterMap {
 public:
  // Throws InputError, with no path in it.
  explicit CharacterMap(const std::string& base64);

  AlignedText operator()(const AlignedText& text) const;

 private:
  // For the shortest start of the text that has one.
  std::optional<std::string> replacement_of(std::string_view text) const;

  Regex graphemes_;
  std::vector<std::uint32_t> trie_;  // a double array, as darts-clone lays it out
  std::string replacements_;         // each ends in a zero byte
};

}  // namespace halftune
