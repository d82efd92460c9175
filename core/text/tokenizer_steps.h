#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>
#include <vector>

#include "text/aligned_text.h"
#include "text/regex.h"

namespace halftune {

// The "normalizer" of a tokenizer.json: rewrites a text before it is cut into words.
class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& part);

  AlignedText normalized(AlignedText text) const;

 private:
  std::vector<std::function<AlignedText(const AlignedText&)>> steps_;
};

struct CutText {
  AlignedText aligned;
  std::vector<TextSpan> words;  // None is empty.
  bool opens_text = false;      // No added token stands before it.
};

// The "pre_tokenizer" of a tokenizer.json: cuts a text into words, spelled as the vocabulary spells them.
class PreTokenizer {
 public:
  explicit PreTokenizer(const nlohmann::json& part);

  // Of a text that is not empty.
  CutText cut(AlignedText text, bool opens_text) const;

 private:
  void add_cut(const Regex& pattern, const std::string& behavior, bool invert = false);
  void add_byte_level(const nlohmann::json& step);
  void add_metaspace(const nlohmann::json& step);

  std::vector<std::function<void(CutText&)>> steps_;
};

// The "decoder" of a tokenizer.json: from tokens, as the vocabulary spells them, back to text.
class TokenDecoder {
 public:
  explicit TokenDecoder(const nlohmann::json& part);

  std::string text_of(std::vector<std::string> tokens) const;

  // In the middle of a text. They may be part of a character.
  std::string bytes_of(std::string token) const;

 private:
  using Tokens = std::vector<std::string>;
  void add_for_each_token(const std::function<std::string(const std::string&)>& step);

  std::vector<std::function<void(Tokens&)>> text_steps_;
  std::vector<std::function<std::string(const std::string&)>> token_steps_;
};

}  // namespace halftune
