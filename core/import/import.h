#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "project/project.h"

// Other trainers' settings, turned into a project.
namespace halftune {

enum class ConfigKind {
  kohya_gui,
  sd_scripts_training,
  sd_scripts_dataset,
  onetrainer,
  lora_metadata,
  musubi_training,
  musubi_dataset,
  ai_toolkit
};
constexpr auto spellings(ConfigKind) {
  return spelled("kohya_gui", "sd_scripts_training", "sd_scripts_dataset", "onetrainer", "lora_metadata",
                 "musubi_training", "musubi_dataset", "ai_toolkit");
}

// From best to worst. A key that several datasets share gets its worst.
enum class Fate { no_effect, carried, approximated, not_carried };
constexpr auto spellings(Fate) { return spelled("no_effect", "carried", "approximated", "not_carried"); }

struct ImportedKey {
  std::string name;  // as the source spells it, with the tables around it
  std::string value;
  bool is_default = false;  // the source leaves it out, and its trainer then takes this value
  Fate fate = Fate::no_effect;
  std::vector<std::string> settings;  // that it became
  std::string reason;
};

struct MissingPath {
  std::string setting;  // numbered, as for --set
  std::string named;    // what the source calls it; empty if it names none
};

struct ImportRequest {
  fs::path config;
  fs::path model;  // empty: the one that the config names
  fs::path data;   // likewise
};

struct Import {
  fs::path config;
  ConfigKind kind = ConfigKind::kohya_gui;
  Settings settings;
  std::vector<ImportedKey> keys;
  std::vector<MissingPath> missing;
  std::vector<std::string> warnings;
};

// Writes and downloads nothing. Throws InputError.
Import import_config(const ImportRequest& request);

// A name for the project's folder, fit for any file system.
std::string suggested_folder_name(const Import& imported);

// Never replaces a project. Throws InputError or RunError, and then has written nothing.
Project write_imported_project(const Import& imported, const fs::path& folder);

}  // namespace halftune
