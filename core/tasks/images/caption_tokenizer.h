#pragma once

#include "tasks/images/conditioning.h"
#include "text/clip_tokenizer.h"

namespace halftune {

// The word that stands for an embedding.
struct NewWord {
  std::string token;
  std::int64_t vectors = 0;  // 0: there is none
};

// CLIP's ids, with the new word, in any letter case, as the ids of its vectors.
class CaptionTokenizer {
 public:
  explicit CaptionTokenizer(NewWord word = {}) : word_(std::move(word)) {}

  TokenIds encode(std::string_view text) const;
  bool mentions_word(std::string_view text) const;
  const NewWord& word() const { return word_; }

 private:
  ClipTokenizer clip_;
  NewWord word_;
};

}  // namespace halftune
