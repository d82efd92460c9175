#include <cstdlib>
#include <fstream>

#include "tests/support/parser_promises.h"

// The input is a tokenizer_config.json, a zero byte, and a tokenizer.json or tokenizer.model. The last serves
// as a text to encode too.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view input(data, size);
  const std::size_t zero = input.find('\0');
  if (zero == std::string_view::npos) return -1;
  const std::string_view content = input.substr(zero + 1);

  const std::filesystem::path folder = "fuzzed-tokenizer";
  const auto file = folder / (content.starts_with('{') ? "tokenizer.json" : "tokenizer.model");
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "tokenizer_config.json", std::ios::binary) << input.substr(0, zero);
  std::ofstream(file, std::ios::binary) << content;
  const bool sound = halftune::loads_soundly_or_refuses(folder, content.substr(0, 2000));
  std::filesystem::remove(file);
  if (!sound) std::abort();
  return 0;
}
