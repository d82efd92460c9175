#pragma once

#include "families/stable_diffusion/files/diffusion_model.h"

// Halftune calls every tensor by diffusers' name for it. These translate the other dialects. A name with no
// translation is kept, and so shows up as unused.
namespace halftune::stable_diffusion {

TensorTable unet_from_ldm(const TensorTable& ldm);

// Without the prefix "control_model.".
TensorTable controlnet_from_ldm(const TensorTable& ldm);

// From OpenCLIP's, NovelAI's or transformers' names.
TensorTable canonical_clip(const TensorTable& tensors);

// Translates the other way, for single files and SDXL's LoRA files.
class LdmNames {
 public:
  explicit LdmNames(const UNetConfig& config);
  explicit LdmNames(const VaeConfig& config);
  // To OpenCLIP's, except that q_proj, k_proj and v_proj stay apart.
  explicit LdmNames(const ClipConfig& config);

  std::string of(const std::string& diffusers_path) const;

 private:
  std::map<std::string, std::string> prefixes_;
};

}  // namespace halftune::stable_diffusion
