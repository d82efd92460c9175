#pragma once

#include <string>

#include "base/files.h"

// The variables that huggingface_hub reads, with the same meanings.
namespace halftune {

fs::path hub_cache_folder();
bool hub_is_offline();

// Without a final slash. Throws InputError.
std::string hub_endpoint();

// The certificates of a private mirror or proxy. Empty for the system's.
std::string hub_certificates_file();

struct HubToken {
  std::string text;    // empty: there is none
  std::string source;  // the variable or the file that holds it
};

HubToken hub_token();

}  // namespace halftune
