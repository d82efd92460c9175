#pragma once

#include "base/files.h"

namespace halftune {

// The command that adds a merged model to Ollama, under the nearest name to its file's that Ollama allows.
std::string ollama_command(const fs::path& gguf, const fs::path& modelfile);

}  // namespace halftune
