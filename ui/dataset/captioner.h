#pragma once

#include <QString>
#include <stop_token>

#include "data/image_list.h"

namespace halftune {

// Runs the user's program, with the image's path in place of {} or else as its last argument. No shell is
// involved. The caption is what it prints, or the caption file that it writes. Throws InputError,
// Interrupted.
std::string caption_by_program(const QString& command, const ListedImage& image, const std::stop_token& stop);

}  // namespace halftune
