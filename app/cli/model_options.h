#pragma once

#include "app/cli/options.h"

// The options of the commands that take a model and no project.
namespace halftune {

inline constexpr const char* model_help =
    "A checkpoint, a diffusers or transformers folder, or a Hugging Face id";

void require_finite_strength(double strength);
void add_chat_template(CLI::App& command, std::optional<ChatTemplate>& choice);
Action add_sample(CLI::App& command);
Action add_merge(CLI::App& command);

}  // namespace halftune
