#pragma once

#include <map>
#include <string>

#include "data/images/image_edit.h"

// The file that dataset.edits names.
namespace halftune {

inline constexpr const char* edits_extension = ".edits.json";

// By the images' paths inside their folder.
using ImageEdits = std::map<std::string, ImageEdit>;

// None for an empty path. Throws InputError.
ImageEdits read_edits(const fs::path& file);

// Puts these into the file as it is now, or into a new one. One that changes nothing is taken out. Throws
// InputError or RunError, and then leaves the file as it was.
void update_edits(const fs::path& file, const ImageEdits& changes);

}  // namespace halftune
