#pragma once

#include "families/flow/files/description.h"

// The text encoders, VAEs and prompts that several families use. No family is named here.
namespace halftune::flow {

inline constexpr const char* user_turn = "<|im_start|>user\n";
inline constexpr const char* reply_turn = "<|im_end|>\n<|im_start|>assistant\n";

inline TextEncoderNeed qwen3_4b() {
  return {{"the text encoder Qwen3 4B",
           "Comfy-Org/z_image_turbo/split_files/text_encoders/qwen_3_4b.safetensors",
           {"qwen34b"}}};
}

inline TextEncoderNeed qwen3_vl_4b() {
  return {.file = {"the text encoder Qwen3-VL 4B",
                   "Comfy-Org/Krea-2/text_encoders/qwen3vl_4b_bf16.safetensors",
                   {"qwen3vl4b", "qwen3vl4binstruct"}},
          .has_vision = true};
}

inline Companion patched_vae() {
  return {"FLUX.2's VAE",
          "Comfy-Org/flux2-dev/split_files/vae/flux2-vae.safetensors",
          {"flux2vae", "ae", "fullencodersmalldecoder"}};
}

inline Companion wan_vae() {
  return {"Qwen-Image's VAE",
          "Comfy-Org/Qwen-Image_ComfyUI/split_files/vae/qwen_image_vae.safetensors",
          {"qwenimagevae"}};
}

// For pipelines that say so.
inline std::optional<Variant> variant_by_index(const nlohmann::json& index, const Measurer& /*shapes*/) {
  if (index.empty()) return std::nullopt;
  return index.value("is_distilled", false) ? Variant::distilled : Variant::base;
}

}  // namespace halftune::flow
