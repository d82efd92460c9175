#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace halftune {

// A model on Hugging Face: "org/name", or "org/name/file.safetensors" for one file in a repository.
struct HubId {
  std::string repository;
  std::string file;  // empty: the repository is a diffusers folder
};

// Judges the spelling alone. "models/x.safetensors", "./org/name" and every absolute path are not ids.
std::optional<HubId> parse_hub_id(std::string_view text);

bool has_weights_extension(std::string_view name);

}  // namespace halftune
