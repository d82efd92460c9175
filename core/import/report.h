#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "import/import.h"

// An import in words, for the console, the window and the project file's comments.
namespace halftune {

// The reason for keys about logging, caching and the like.
inline constexpr std::string_view housekeeping = "Only about how the other trainer runs, logs or stores.";

struct KeyGroup {
  std::string keys;  // "a = 1, b = 2"
  std::string reason;
};

// The keys of that fate, with those of one reason together. Housekeeping comes last, without its values.
std::vector<KeyGroup> groups_of(const Import& imported, Fate fate);

// "a kohya GUI preset: 20 settings carried over, 2 approximated, 7 not carried over, 50 without effect"
std::string import_summary(const Import& imported);

// "model.path: D:\sd\base.safetensors was not found"
std::string missing_text(const MissingPath& path);

// On one line, as valid UTF-8, and cut short if it is longer than that many bytes.
std::string shown_text(std::string_view text, std::size_t longest = 200);

// The project file that write_imported_project() saves in the folder. Throws InputError.
std::string imported_project_text(const Import& imported, const fs::path& folder);

}  // namespace halftune
