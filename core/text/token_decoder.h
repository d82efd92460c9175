#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>
#include <vector>

namespace halftune {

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
