#pragma once

#include "formats/model_config.h"
#include "nn/sketch.h"

// What the passes of Stable Diffusion's models allocate. Each follows its model's code statement by
// statement, since a variable's scope decides how long a tensor lives.
namespace halftune {

// The states of that many pieces of 77 tokens. `component` is the encoder's path.
Sketched sketch_text_encoder(Sketch& sketch, const std::string& component, const ClipConfig& config,
                             std::int64_t pieces);

// The prediction for latents of that size, steered by a ControlNet if one is given.
Sketched sketch_unet(Sketch& sketch, const UNetConfig& config, MapSize latents, const Sketched& context,
                     const ControlNetConfig* controlnet = nullptr);

void sketch_vae_encoder(Sketch& sketch, const VaeConfig& config, MapSize pixels);
void sketch_vae_decoder(Sketch& sketch, const VaeConfig& config, MapSize latents);

}  // namespace halftune
