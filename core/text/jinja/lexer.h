#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace halftune::jinja {

struct Token {
  // The marks around tags are symbols: "{{", "{%", and "%}" for the end of either.
  enum class Kind { text, symbol, name, string, number, end };
  Kind kind = Kind::end;
  std::string spelling;
  int line = 0;
};

// With Jinja's trim_blocks and lstrip_blocks, as transformers sets them. The last token is an `end`. Throws
// InputError.
std::vector<Token> tokens_of(std::string_view source);

}  // namespace halftune::jinja
