#pragma once

#include "project/schema.h"

// A user's own way to train, saved from one project for others: $XDG_DATA_HOME/halftune/presets/NAME.json.
// It holds no path, no words of the subject and nothing of the machine.
namespace halftune {

struct SavedPreset {
  std::string name;
  Medium medium = Medium::images;
  std::string family;   // that it was saved from; empty if that was not known
  Settings settings;    // with one dataset
  std::string problem;  // why its file cannot be used, if it cannot

  bool suits(Medium wanted, TaskKind task) const {
    return problem.empty() && medium == wanted && settings.task == task;
  }
};

fs::path preset_file(const std::string& name);

// By name.
std::vector<SavedPreset> saved_presets();

// Replaces any of that name. Throws InputError or RunError.
void save_preset(const std::string& name, const Settings& settings, Medium medium, const FamilySpec* family);

// What only suits one family, such as a resolution or a precision, is taken only for that family. Throws
// InputError.
Settings with_saved_preset(Settings settings, const SavedPreset& preset, const FamilySpec* family);

}  // namespace halftune
