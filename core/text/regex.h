#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/aligned_text.h"

struct pcre2_real_code_8;

namespace halftune {

// A pattern as the tokenizers library reads it, in Oniguruma's syntax. Threads may share one.
class Regex {
 public:
  // Throws InputError, with no path in it.
  explicit Regex(std::string_view source);
  static Regex literal(std::string_view text);

  // In order, in valid UTF-8. Throws InputError if the pattern would take for ever.
  std::vector<TextSpan> matches(std::string_view text) const;

 private:
  std::string source_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace halftune
