#pragma once

#include "run/channel.h"
#include "tasks/caption/captioner.h"

namespace halftune {

// As Engine::captioners, for a GPU with so much memory, or 0 for a CPU.
std::vector<CaptionerChoice> captioner_choices(std::int64_t gpu_bytes, bool prefers_tags);

// As Engine::caption, on that device.
void caption_images(const CaptionRequest& request, at::Device device, Channel& channel,
                    const TakeCaption& take);

// The same with a captioner that is open.
void caption_images(Captioner& captioner, const std::vector<ImageToCaption>& images, Channel& channel,
                    const TakeCaption& take);

}  // namespace halftune
