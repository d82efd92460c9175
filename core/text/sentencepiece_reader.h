#pragma once

#include <string>
#include <string_view>
#include <vector>

// The sentencepiece library, behind a shared object of its own, which is loaded apart from LibTorch.
namespace halftune {

struct SentencePiece {
  std::string text;
  float score = 0;
  bool unknown = false;
  bool control = false;
};

struct SentencePieceReading {
  std::vector<SentencePiece> pieces;  // by id
  std::string problem;                // empty: the library accepts the model
};

// Only the shared object defines this.
extern "C" void halftune_read_sentence_pieces(std::string_view model, SentencePieceReading& reading);

}  // namespace halftune
