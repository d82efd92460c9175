#pragma once

#include <string>
#include <string_view>

#include "project/settings.h"

// Between paths as a project file writes them and the absolute paths in Settings.
namespace halftune {

// As model.training_adapter, it is no path: it says that training without one is meant.
inline constexpr const char* no_training_adapter = "none";

// Absolute, and without ".", ".." or a final separator. Links are kept unless ".." steps out of one.
fs::path normal_path(const fs::path& path);

enum class Backslashes { may_separate, literal };

// Expands "~/". A backslash that may separate does so when the literal path does not exist. Throws
// InputError.
fs::path resolve_path(const std::string& text, const fs::path& folder, Backslashes backslashes);

// The inverse, for literal backslashes: relative for a path inside or near the folder, and absolute
// otherwise.
std::string path_text(const fs::path& path, const fs::path& folder);

// Whether the path of that key may be a Hugging Face id, which stays as it is written. Nothing else in
// Settings is relative.
bool may_be_hub_id(std::string_view key);

// resolve_path and path_text for the setting of that key, keeping an id where it may hold one. A text is an
// id only if nothing in the folder has the name of its first part.
fs::path resolve_setting_path(std::string_view key, const std::string& text, const fs::path& folder,
                              Backslashes backslashes);
std::string setting_path_text(std::string_view key, const fs::path& path, const fs::path& folder);

// A model from the command line: an id, or else absolute. Empty stays empty.
fs::path model_argument(const fs::path& given);
// The same for the model and each of its companions.
ModelSettings model_arguments(ModelSettings given);

}  // namespace halftune
