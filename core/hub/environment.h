#pragma once

#include <string>

#include "base/files.h"

// The variables that huggingface_hub reads, with the same meanings.
namespace halftune {

fs::path hub_cache_folder();
bool hub_is_offline();

// Without a final slash. Throws InputError.
std::string hub_endpoint();

// Empty if there is none.
std::string hub_token();

}  // namespace halftune
