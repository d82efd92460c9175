#pragma once

#include "tasks/images/examples.h"

// The images that previews start from: a ControlNet's controls, and an edit's references.
namespace halftune {

// Of the setting with that key, in name order; none if it is unset. Throws InputError.
std::vector<fs::path> preview_files(const fs::path& path, const char* key);

// None unless the setting has more images than there are prompts.
std::vector<std::string> spare_preview_warnings(const char* key, std::size_t images, std::size_t prompts);

// For a preview prompt, an image with that caption, or else any. With `edited`, it is one that has a
// reference. Null if there is none.
const ExampleImage* image_for(const Examples& examples, const std::vector<std::string>& prompts,
                              std::size_t index, bool edited = false);

// For each prompt, what is to be drawn: a bucket and a reference. None if no reference is set anywhere.
// Throws InputError.
std::vector<ExampleImage> preview_edits(const Settings& settings, const StoredImageModel& model,
                                        const Examples& examples, const std::vector<std::string>& prompts);

}  // namespace halftune
