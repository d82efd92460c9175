#pragma once

#include "run/channel.h"
#include "tasks/text/gguf_description.h"

// The file from which `ollama create` makes a model.
namespace halftune {

// For the GGUF file of that name in its folder. `system` may be empty. Warns of what Ollama will not honour,
// and throws InputError for a name that a Modelfile cannot hold.
std::string modelfile_text(const std::string& gguf_name, const TextModel& model,
                           const GgufDescription& description, const std::string& system, Channel& channel);

// Beside the GGUF file: Modelfile, or else NAME.Modelfile, NAME-2.Modelfile and so on. Nothing lies there,
// unless it is that very text.
fs::path modelfile_path(const fs::path& gguf, const std::string& text);

}  // namespace halftune
