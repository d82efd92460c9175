#pragma once

#include "families/stored_model.h"

namespace halftune {

// The word that stands for an embedding.
struct NewWord {
  std::string token;
  std::int64_t vectors = 0;  // 0: there is none
};

// The model's ids, with the new word, in any letter case, as the ids of its vectors.
class CaptionTokenizer {
 public:
  // The model must outlive it.
  explicit CaptionTokenizer(const StoredImageModel& model, NewWord word = {})
      : model_(&model), word_(std::move(word)) {}

  TokenIds encode(std::string_view text) const;
  bool mentions_word(std::string_view text) const;
  const NewWord& word() const { return word_; }

 private:
  const StoredImageModel* model_;
  NewWord word_;
};

}  // namespace halftune
