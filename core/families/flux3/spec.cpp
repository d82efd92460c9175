#include "families/flow/files/usual_parts.h"
#include "families/registry.h"

namespace halftune::flux3 {
namespace {

flow::NameRules names() {
  // Files have either the three projections or the fused one.
  const std::vector<flow::NameRule> block = {{"q_proj", {"attn.to_q"}},
                                             {"k_proj", {"attn.to_k"}},
                                             {"v_proj", {"attn.to_v"}},
                                             {"qkv", {"attn.to_q", "attn.to_k", "attn.to_v"}},
                                             {"attn_out", {"attn.to_out.0"}},
                                             {"norm.query_norm.scale", {"attn.norm_q.weight"}},
                                             {"norm.key_norm.scale", {"attn.norm_k.weight"}},
                                             {"mlp_in", {"ff.linear_in"}},
                                             {"mlp_out", {"ff.linear_out"}}};
  std::vector<flow::NameRule> rest = {
      {"emb_in", {"x_embedders"}},
      {"txt_in", {"context_embedder"}},
      {"time_in.in_layer", {"timestep_embedder.linear_1"}},
      {"time_in.out_layer", {"timestep_embedder.linear_2"}},
      {"ref_time_in.in_layer", {"target_timestep_embedder.linear_1"}},
      {"ref_time_in.out_layer", {"target_timestep_embedder.linear_2"}},
      {"final_layer.image.adaLN_modulation.1", {"norm_out.linear"}, flow::Change::swapped_halves},
      {"final_layer.image.linear", {"proj_out"}}};
  for (const char* stage : {"early", "single"}) {
    for (const char* stream : {"txt", "image", "image_cond"}) {
      const std::string layer = concat(stage, "_stream_modulations.", stream, ".lin");
      rest.push_back({layer, {layer + "ear"}});
    }
  }
  return {{"content_mode_blocks.image", "mode_blocks.image", block},
          {"content_mode_blocks.image_cond", "mode_blocks.image_cond", block},
          {"txt_mode_blocks", "txt_mode_blocks", block},
          {"single_blocks", "single_transformer_blocks", block},
          {.rules = rest}};
}

void measure(const flow::Measurer& shapes, flow::TransformerConfig& config) {
  config.block = {shapes.rows("context_embedder"), shapes.rows("txt_mode_blocks.0.attn.norm_q"),
                  shapes.columns("txt_mode_blocks.0.ff.linear_out")};
  config.depths = {shapes.depth("txt_mode_blocks"), shapes.depth("single_transformer_blocks")};
  config.text_width = shapes.columns("context_embedder") / std::max<std::int64_t>(std::ssize(config.taps), 1);
  config.time_features = shapes.columns("timestep_embedder.linear_1");
  config.reads_next_timestep = shapes.has("target_timestep_embedder");
}

std::optional<Variant> variant(const nlohmann::json& /*index*/, const flow::Measurer& shapes) {
  return shapes.has("target_timestep_embedder") ? Variant::distilled : Variant::base;
}

}  // namespace

std::vector<FamilySpec> specs() {
  const FamilySpec spec{
      .name = "flux3",
      .title = "FLUX 3 klein",
      .targets = {.attention = {"*_blocks.*.attn.*"},
                  .standard = {"*_blocks.*"},
                  .examples = "to_q, transformer.single_transformer_blocks.*"},
      .presets = {.frozen_gib = 10, .step_gib = 3, .gib_for_pairs = 48, .gib_for_own_resolution = 8},
      .base_sampling = {50, 3.5},
      .distilled_sampling = UsualSampling{16, 1},
      .base_model = "black-forest-labs/flux-3-image-klein-base",
      .lora_marks = {"_mode_blocks_"},
      .ai_toolkit_archs = {"flux3"}};
  const flow::Description description{
      .diffusers_class = "Flux3Transformer2DModel",
      .known_keys = {.used = "in_channels num_layers num_single_layers attention_head_dim "
                             "num_attention_heads joint_attention_dim "
                             "timestep_channels mlp_ratio axes_dims_rope rope_theta eps flow_map",
                     .harmless = "cond_in_channels"},
      .marks = {"mode_blocks.image.0.ff.linear_in.weight"},
      .names = names(),
      .foreign = {"Flux.3-klein", "diffusers", "flux_3_klein", "networks.lora_flux_3"},
      // They read reference images, or served the makers' training.
      .spare = {"x_embedders.image_cond", "mode_blocks.image_cond", "early_stream_modulations.image_cond",
                "single_stream_modulations.image_cond", "repa_projectors"},
      .standard = {.block = {3072, 128, 9216},
                   .depths = {5, 28},
                   .text_width = 2560,
                   .rope_axes = {32, 32, 32, 32},
                   .taps = {4, 8, 12, 16, 20, 24, 28, 32}},
      .measure = measure,
      .text_encoder = flow::qwen3_vl_4b(),
      .prompt = {.before = flow::user_turn,
                 .after = flow::reply_turn,
                 .longest = 8192,
                 .pad_multiple = 80,
                 .pad_position = 1},
      .vae = flow::patched_vae(),
      .vae_kind = VaeKind::kl_patched,
      .base_schedule = {.shift = FlowShift::of(6.93), .training_shift = {0.5, 1.15}},
      .distilled_schedule = {.shift = FlowShift::of(6.93)},
      .variant = variant};
  return {flow::spec_of(spec, description)};
}

}  // namespace halftune::flux3
