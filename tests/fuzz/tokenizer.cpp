#include <cstdlib>

#include "tests/support/parser_promises.h"
#include "text/unicode.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const halftune::ClipTokenizer tokenizer;
  const std::string_view text(data, size);
  if (!halftune::tokenizes_soundly(tokenizer, text) || !halftune::contains_words(text, text)) std::abort();
  return 0;
}
