#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>
#include <vector>

#include "text/aligned_text.h"
#include "text/regex.h"

namespace halftune {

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

}  // namespace halftune
