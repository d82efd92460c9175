#pragma once

#include <string_view>
#include <vector>

#include "text/merge_table.h"
#include "text/vocabulary.h"

namespace halftune {

// The "model" of a tokenizer.json: a vocabulary, and the way from a word to its tokens.
class WordModel {
 public:
  virtual ~WordModel() = default;

  virtual const Vocabulary& vocabulary() const = 0;
  virtual std::vector<BpeSymbol> tokens_of(std::string_view word) const = 0;

  // The size of a start of the word that no token reaches out of.
  virtual std::size_t independent_start(std::string_view word) const { return word.size(); }
};

}  // namespace halftune
