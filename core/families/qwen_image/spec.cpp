#include "families/flow/files/usual_parts.h"
#include "families/registry.h"

namespace halftune::qwen_image {
namespace {

void measure(const flow::Measurer& shapes, flow::TransformerConfig& config) {
  config.block = {shapes.rows("img_in"), shapes.rows("transformer_blocks.0.attn.norm_q"),
                  shapes.rows("transformer_blocks.0.img_mlp.proj")};
  config.depths = {shapes.depth("transformer_blocks")};
  config.text_width = shapes.columns("txt_in.in_layer");
}

// Only the distilled model's pipeline has sigmas of its own.
std::optional<Variant> variant(const nlohmann::json& index, const flow::Measurer& /*shapes*/) {
  if (index.empty()) return std::nullopt;
  return index.value("sample_sigmas", nlohmann::json()).is_null() ? Variant::base : Variant::distilled;
}

}  // namespace

std::vector<FamilySpec> specs() {
  const FamilySpec spec{
      .name = "qwen_image",
      .title = "Qwen-Image 2.1",
      .targets = {.attention = {"transformer.transformer_blocks.*.attn.*"},
                  .standard = {"transformer.transformer_blocks.*"},
                  .examples = "to_q, transformer.transformer_blocks.*.img_mlp.*"},
      .presets = {.frozen_gib = 14, .step_gib = 3, .gib_for_pairs = 48, .gib_for_own_resolution = 8},
      .side_multiple = 32,
      .base_sampling = {25, 1},
      .distilled_sampling = UsualSampling{8, 1},
      .training_adapter = "SimpleTuner/Qwen-Image-2.1-training-assistant-v3/pytorch_lora_weights.safetensors",
      .base_wants_training_adapter = true,
      .lora_marks = {"_img_mlp_gate_", "_img_mlp_out_"},
      .ai_toolkit_archs = {"qwen_image_2"}};
  const flow::Description description{
      .diffusers_class = "QwenImage21Transformer2DModel",
      .known_keys = {.used = "in_channels out_channels num_layers attention_head_dim num_attention_heads "
                             "context_in_dim mlp_ratio "
                             "axes_dims_rope eps",
                     .fixed = {{"patch_size", 1}, {"causal_condition", true}}},
      .marks = {"txt_in.text_norm.weight", "modulation.1.weight"},
      .names = {{"transformer_blocks",
                 "transformer_blocks",
                 {{"img_mlp.gate_up", {"img_mlp.gate_layer", "img_mlp.proj"}}}}},
      .foreign = {.architecture = "Qwen-Image-2.1",
                  .implementation = "https://github.com/QwenLM/Qwen-Image",
                  .kohya_version = "qwen_image_21",
                  .kohya_module = "networks.lora_qwen_image_21",
                  // Beside an alpha, diffusers takes no other that ComfyUI does.
                  .mapped_prefix = "",
                  .trains_split = true},
      .standard = {.block = {4096, 128, 12288},
                   .depths = {32},
                   .text_width = 4096,
                   .rope_axes = {16, 56, 56},
                   .taps = {-1}},
      .measure = measure,
      .text_encoder = {.file = {"the text encoder Qwen3-VL 8B",
                                "Comfy-Org/Qwen-Image-2.1/text_encoders/qwen3vl_8b_int8_convrot.safetensors",
                                {"qwen3vl8b", "qwen3vl8binstruct"}},
                       .has_vision = true},
      .prompt = {.before = flow::user_turn,
                 .after = flow::reply_turn,
                 .dropped = "<|im_start|>system\nComprehend and analyze the provided prompt.<|im_end|>\n",
                 .when_empty = " "},
      .vae = {"its own VAE",
              "Comfy-Org/Qwen-Image-2.1/vae/qwen_image_2.1_vae_bf16.safetensors",
              {"qwenimage21vae"}},
      .vae_kind = VaeKind::wan_rgba,
      .base_schedule = {.shift = {0.5, 0.9, 8192}, .terminal = 0.02, .training_shift = FlowShift::of(3)},
      .distilled_schedule = {.sigmas = {1, 0.978453, 0.95418, 0.926626, 0.89508, 0.845148, 0.704534,
                                        0.414568}},
      .variant = variant};
  return {flow::spec_of(spec, description)};
}

}  // namespace halftune::qwen_image
