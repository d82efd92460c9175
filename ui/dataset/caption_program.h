#pragma once

#include <QString>

#include "run/captioning.h"
#include "run/channel.h"

namespace halftune {

// As Engine::caption, but by the user's program, which runs once for each image. The image's path takes the
// place of {}, or else is its last argument. No shell is involved. The caption is what it prints, or the
// caption file that it writes. Throws InputError and Interrupted.
void caption_by_program(const QString& command, const std::vector<ImageToCaption>& images, Channel& channel,
                        const TakeCaption& take);

}  // namespace halftune
