#pragma once

#include "export/merging.h"
#include "tasks/text/text_model.h"

// A language model with its adapters added, as one GGUF file.
namespace halftune {

// Throws InputError if something lies at the request's path that it may not replace.
void require_free_for_gguf(const MergeRequest& request);

// A GGUF file, and beside it a Modelfile with that system message, if any. Returns the Modelfile's path.
// Throws RunError.
fs::path write_merged_gguf(const MergeRequest& request, const TextModel& model, const Merge& merge,
                           const std::string& system, Channel& channel);

}  // namespace halftune
