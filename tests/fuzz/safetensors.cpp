#include <cstdlib>

#include "tests/support/parser_promises.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  if (!halftune::reads_soundly_or_refuses(halftune::parse_safetensors, {data, size})) std::abort();
  return 0;
}
