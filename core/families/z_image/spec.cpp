#include "families/flow/files/flow_files.h"
#include "families/flow/files/usual_parts.h"
#include "families/registry.h"

namespace halftune::z_image {
namespace {

flow::NameRules names() {
  const std::vector<flow::NameRule> block = {
      {"attention.qkv", {"attention.to_q", "attention.to_k", "attention.to_v"}},
      {"attention.out", {"attention.to_out.0"}},
      {"attention.q_norm", {"attention.norm_q"}},
      {"attention.k_norm", {"attention.norm_k"}}};
  return {{"layers", "layers", block},
          {"noise_refiner", "noise_refiner", block},
          {"context_refiner", "context_refiner", block},
          {.rules = {{"x_embedder", {"all_x_embedder.2-1"}}, {"final_layer", {"all_final_layer.2-1"}}}}};
}

void measure(const flow::Measurer& shapes, flow::TransformerConfig& config) {
  config.block = {shapes.rows("cap_embedder.1"), shapes.rows("layers.0.attention.norm_q"),
                  shapes.rows("layers.0.feed_forward.w1")};
  config.depths = {shapes.depth("noise_refiner"), shapes.depth("context_refiner"), shapes.depth("layers")};
  config.text_width = shapes.columns("cap_embedder.1");
  config.time_width = shapes.rows("t_embedder.mlp.2");
}

std::string unsupported(const ModelFiles& files) {
  const bool omni =
      files.file
          ? flow::mentions(files, "siglip_embedder.")
          : !files.config(flow::transformer_config_name).value("siglip_feat_dim", nlohmann::json()).is_null();
  if (omni) return "Z-Image Omni";
  return flow::mentions(files, "dec_net.") ? "a Z-Image that works on pixels" : "";
}

}  // namespace

std::vector<FamilySpec> specs() {
  const FamilySpec spec{
      .name = "z_image",
      .title = "Z-Image",
      // musubi's set, with no refiners and no modulation.
      .targets = {.attention = {"transformer.layers.*.attention.*"},
                  .standard = {"transformer.layers.*.attention.*", "transformer.layers.*.feed_forward.*"},
                  .examples = "to_q, transformer.layers.*.feed_forward.*"},
      .presets = {.frozen_gib = 12, .step_gib = 3, .gib_for_pairs = 48, .gib_for_own_resolution = 8},
      .base_sampling = {25, 4},
      .distilled_sampling = UsualSampling{8, 1},
      .training_adapter = "ostris/zimage_turbo_training_adapter/zimage_turbo_training_adapter_v2.safetensors",
      .base_model = "Tongyi-MAI/Z-Image",
      .lora_marks = {"_feed_forward_w1_", "_attention_to_q_", "_attention_qkv_"},
      .onetrainer_types = {"Z_IMAGE"},
      .ai_toolkit_archs = {"zimage"}};
  const flow::Description description{
      .diffusers_class = "ZImageTransformer2DModel",
      .known_keys =
          {.used = "in_channels dim n_layers n_refiner_layers n_heads n_kv_heads norm_eps cap_feat_dim "
                   "rope_theta axes_dims",
           .harmless = "axes_lens",
           .fixed = {{"all_patch_size", 2}, {"all_f_patch_size", 1}, {"qk_norm", true}, {"t_scale", 1000}}},
      .marks = {"cap_embedder.1.weight", "cap_pad_token"},
      .names = names(),
      .foreign = {.architecture = "Z-Image",
                  .implementation = "https://github.com/Tongyi-MAI/Z-Image",
                  .kohya_version = "z_image",
                  .kohya_module = "networks.lora_zimage",
                  .mapped_prefix = "diffusion_model.",
                  .trains_split = true},
      .standard = {.block = {3840, 128, 10240},
                   .depths = {2, 2, 30},
                   .text_width = 2560,
                   .time_width = 256,
                   .rope_axes = {32, 48, 48},
                   .rope_theta = 256,
                   .epsilon = 1e-5,
                   .taps = {-2}},
      .measure = measure,
      .unsupported = unsupported,
      .patch = 2,
      .text_encoder = flow::qwen3_4b(),
      .prompt = {.before = flow::user_turn, .after = flow::reply_turn, .longest = 512, .pad_multiple = 32},
      .vae = {"FLUX.1's VAE",
              "Comfy-Org/z_image_turbo/split_files/vae/ae.safetensors",
              {"ae", "flux1vae", "fluxvae"}},
      .vae_kind = VaeKind::kl_shifted,
      .base_schedule = {.shift = FlowShift::of(3), .training_shift = FlowShift::of(2)},
      .distilled_schedule = {.shift = FlowShift::of(3)},
      .hub_ids = {{"Tongyi-MAI/Z-Image", Variant::base}, {"Tongyi-MAI/Z-Image-Turbo", Variant::distilled}}};
  return {flow::spec_of(spec, description)};
}

}  // namespace halftune::z_image
