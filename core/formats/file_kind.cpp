#include "formats/file_kind.h"

#include <algorithm>

#include "base/strings.h"
#include "formats/model_config.h"

namespace halftune {

FileIdentity identify(const TensorFile& file) {
  const TensorTable& tensors = file.tensors;
  const auto mentions = [&](std::string_view part) {
    return std::ranges::any_of(tensors,
                               [&](const auto& at) { return at.first.find(part) != std::string::npos; });
  };
  const auto other = [](const char* description) { return FileIdentity{FileKind::other, description}; };

  if (file.metadata.contains("halftune.checkpoint")) return other("a Halftune training checkpoint");
  const bool adapter = mentions("lora_down.") || mentions(".lora_A.") || mentions("lora.down.") ||
                       mentions("lora_linear_layer.down.");
  if (mentions("double_blocks.") || mentions("single_transformer_blocks.")) {
    return other(adapter ? "a FLUX LoRA" : "a FLUX model");
  }
  if (mentions("joint_blocks.") || mentions("attn.add_q_proj.")) {
    return other(adapter ? "an SD3 LoRA" : "an SD3 model");
  }
  if (tensors.contains("edm_mean")) return other("a Playground 2.5 model, which needs another noise process");
  if (has_prefix(tensors, "edm_vpred.")) return other("an EDM model, which needs another noise process");
  if (mentions(".time_stack.")) return other("a video model");
  if (tensors.contains("model.diffusion_model.input_blocks.0.0.weight")) {
    return {FileKind::checkpoint, "a Stable Diffusion checkpoint"};
  }
  // After the whole models, since merging tools leave stray adapter tensors in those.
  if (mentions(".hada_w") || mentions(".lokr_w") || mentions(".oft_blocks")) {
    return other("a LyCORIS adapter");
  }
  if (adapter) return {FileKind::lora, "a LoRA adapter"};
  if (mentions("zero_convs.") || mentions("controlnet_cond_embedding.")) return other("a ControlNet");
  if (has_prefix(tensors, "down_blocks.") || has_prefix(tensors, "input_blocks.")) {
    return other("a UNet alone, with no text encoder or VAE");
  }
  if (mentions("decoder.conv_in.")) return {FileKind::vae, "a VAE"};
  if (mentions("text_model.encoder.")) return other("a text encoder alone");
  if (mentions("embed_tokens.")) return other("a language model's weights alone, where its folder is needed");
  if (tensors.contains("emb_params") || tensors.contains("clip_l") ||
      has_prefix(tensors, "string_to_param.")) {
    return other("a textual inversion embedding");
  }
  return other("a file of tensors of an unknown kind");
}

std::string unsupported_unet(std::int64_t input_channels, std::int64_t context_width) {
  if (context_width == 1280) return "the SDXL refiner";
  switch (input_channels) {
    case latent_channels:
      return "";
    case 5:
      return "a depth-to-image model";
    case 7:
      return "an upscaler";
    case 8:
      return "an InstructPix2Pix model";
    case 9:
      return "an inpainting model";
    default:
      return concat("a model with ", input_channels, " input channels");
  }
}

}  // namespace halftune
