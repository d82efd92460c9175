#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/files.h"

// What a file that may be published says in place of a path on this machine.
namespace halftune {

// Of a model: its hub id, if it was named by one or lies in the hub's cache, and otherwise its
// bare name.
std::string public_name(const fs::path& path);

// Without the entries in which diffusers and transformers note where they read a model or a tokenizer.
nlohmann::json without_local_paths(nlohmann::json config);
// The same for a file, whose text stays as it is if it has none. Throws InputError.
std::string public_config_text(const fs::path& file);

}  // namespace halftune
