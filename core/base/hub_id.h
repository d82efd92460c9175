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

// With a scheme, or on Hugging Face's own site.
bool is_web_address(std::string_view text);

// The id of the model that an address on Hugging Face shows. Throws InputError for any other address.
std::string hub_id_at(std::string_view address);

}  // namespace halftune
