#pragma once

#include "data/images/image.h"
#include "tasks/images/image_job.h"

namespace halftune {

// Of preview.controls, in name order; none if it is unset. Throws InputError.
std::vector<fs::path> preview_control_files(const PreviewSettings& settings);

// One for each preview prompt: from preview.controls, or else that of an image with this caption, or of any.
std::vector<Image> preview_controls(const ImageJob& job, Size size);

}  // namespace halftune
