#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

bool has_drive_letter(std::string_view text);

// "org/name". To other trainers, "models/sd/x.safetensors" is a path.
bool is_model_id(std::string_view text);

// From an id, or from the address of a model on Hugging Face.
std::optional<std::string> named_hub_id(const std::string& text);

// A relative path starts at the trainer's own folder, which the config does not name but usually lies in.
// `named` has forward slashes.
std::optional<fs::path> locate_near(const fs::path& config, const std::string& named);

}  // namespace halftune
