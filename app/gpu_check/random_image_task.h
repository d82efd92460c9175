#pragma once

#include "app/gpu_check/random_task.h"
#include "formats/model_config.h"

namespace halftune {

enum class ImageMethod { lora_on_attention, lora_with_text_encoder, controlnet, embedding, full };

UNetConfig sd15_unet_config();
UNetConfig sdxl_unet_config();
UNetConfig small_unet_config();
// It suits the small UNet, and so only that takes the methods that run a text encoder.
ClipConfig small_clip_config();

// At batch 1, with that many latents a side.
TaskSpec image_task(std::string name, ImageMethod method, const UNetConfig& unet, std::int64_t side);

}  // namespace halftune
