#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "base/files.h"

// What becomes of each key of a model's configuration files: it is used, or harmless, or named.
namespace halftune {

enum class ConfigFile { pipeline, unet, controlnet, vae, text_encoder, scheduler, language_model };

// Throws InputError, with no path in it, for a value that changes the arithmetic in a way that is not
// implemented. Returns a warning if there are unknown keys, which diffusers and transformers pass over too.
std::vector<std::string> review_config(const fs::path& path, const nlohmann::json& config, ConfigFile kind);

// Those that are not null, and not among the known ones, which are separated by spaces.
std::vector<std::string> unknown_keys(const nlohmann::json& config, std::string_view known);

// None if there are no keys.
std::vector<std::string> unknown_key_warnings(const fs::path& path, const std::vector<std::string>& keys);

}  // namespace halftune
