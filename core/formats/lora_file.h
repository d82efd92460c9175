#pragma once

#include "formats/diffusion_model.h"
#include "formats/key_dialects.h"

// A module path is a component and diffusers' path inside it, such as "unet.mid_block.attentions.0.proj_in".
namespace halftune {

struct StoredLora {
  StoredTensor down;
  StoredTensor up;
  double alpha = 0;  // the update is alpha / rank * up * down
};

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

// Some trainers pack textual inversion embeddings into a LoRA file. read_lora passes over them.
bool bundles_embeddings(const fs::path& path);

// Reads a kohya, diffusers or PEFT LoRA, by module path. Throws InputError unless every tensor finds its
// module.
std::map<std::string, StoredLora> read_lora(const fs::path& path, const DiffusionModel& model,
                                            const std::vector<std::string>& module_paths);

}  // namespace halftune
