#include "run/ollama_command.h"

#include "base/shell.h"

namespace halftune {

std::string ollama_command(const fs::path& gguf, const fs::path& modelfile) {
  constexpr std::size_t longest_name = 80;
  std::string name;
  for (const char letter : ascii_lower(gguf.stem().string())) {
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '_') {
      name += letter;
    } else if (!name.empty() && name.back() != '-') {
      name += letter == '.' ? '.' : '-';
    }
  }
  name = name.substr(0, std::min(longest_name, name.find_last_not_of(".-") + 1));
  return concat("ollama create ", name.empty() ? "model" : name, " -f ", shell_word(modelfile.string()));
}

}  // namespace halftune
