#pragma once

#include "base/choices.h"
#include "formats/key_dialects.h"

// A module path is a component and diffusers' path inside it, such as "unet.mid_block.attentions.0.proj_in".
namespace halftune {

// What kohya's files call a model's modules.
class KohyaNames {
 public:
  KohyaNames(Family family, const UNetConfig& unet) : family_(family), ldm_(unet) {}

  // The name that kohya writes: LDM's blocks for SDXL, diffusers' for the rest.
  std::string of(const std::string& module_path) const;

  // Every name that other trainers write.
  std::vector<std::string> aliases(const std::string& module_path) const;

 private:
  Family family_;
  LdmNames ldm_;
};

}  // namespace halftune
