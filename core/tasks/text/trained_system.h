#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "base/hash.h"

// The system message that all of a run's conversations had. It is part of the user's data, so it stays in the
// checkpoints, and an export holds only its hash.
namespace halftune {

inline constexpr const char* system_key = "system";                     // in a recipe's metadata
inline constexpr const char* system_hash_key = "halftune.system_hash";  // in an export's

inline std::string system_hash(const std::string& system) { return Hasher().add(system).hex(); }

// From a checkpoint in the output folder that the export lies in. Unset if there is none with that hash.
std::optional<std::string> find_trained_system(const fs::path& exported, const std::string& hash);

}  // namespace halftune
