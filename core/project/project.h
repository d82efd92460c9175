#pragma once

#include <string>
#include <vector>

#include "base/strings.h"
#include "project/settings.h"

namespace halftune {

struct FamilySpec;

inline constexpr const char* project_file_name = "project.toml";

struct Project {
  fs::path file;  // absolute
  Settings settings;
};

// `path` is the TOML file, or a folder that holds project.toml. `overrides` are --set arguments, "key=value".
// The settings come back valid and with absolute paths, which need not exist. Throws InputError.
Project load_project(const fs::path& path, const std::vector<std::string>& overrides = {});

inline constexpr std::size_t largest_project_file = 1U << 20U;

// As load_project, for a file that holds these bytes. `file` is absolute, and need not exist.
Project read_project(std::string_view bytes, const fs::path& file,
                     const std::vector<std::string>& overrides = {});

// A commented project file, to be saved in `folder`, that loads back to these settings. Advanced keys at
// their defaults are commented out. Paths inside or near `folder` are written relative to it, and relative
// ones are taken to be so already. Throws InputError for settings that would not load.
std::string project_text(const Settings& settings, const fs::path& folder, Medium medium = Medium::images,
                         const FamilySpec* family = nullptr);

// A project file's text, changed as little as possible so that it loads to `settings` as `file`.
// Comments, order and the spelling of every unchanged value stay. Throws InputError for a text or for
// settings that would not load.
std::string edited_project_text(std::string_view bytes, const Settings& settings, const fs::path& file);

// Writes the keys in which `project` differs from `before` into the file as it is now, so that edits made
// elsewhere in the meantime survive. Writes a new file if it is gone. Returns the settings that it now holds.
// Throws InputError or RunError, and then leaves the file as it was.
Settings save_changes(const Project& project, const Settings& before);

// The word that stands for the project's embedding.
inline std::string embedding_token(const Settings& settings) {
  if (!settings.embedding.token.empty()) return settings.embedding.token;
  const std::string_view trigger = settings.datasets.empty() ? "" : trim(settings.datasets.front().trigger);
  const std::string_view first = trigger.substr(0, trigger.find_first_of(" ,"));
  return std::string(first.empty() ? trim(settings.output.name) : first);
}

}  // namespace halftune
