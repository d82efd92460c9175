#pragma once

#include <QString>

#include "base/choices.h"
#include "base/files.h"

namespace halftune {

// A quick look at what the user wants a model to learn from.
struct ChosenData {
  Medium medium = Medium::images;
  fs::path path;  // choosing an image means its folder
  QString detail;
  QString project_name;
};

// With no medium, the data decides. Throws InputError.
ChosenData look_at_data(const fs::path& path, std::optional<Medium> medium);

}  // namespace halftune
