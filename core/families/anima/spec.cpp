#include "families/flow/files/flow_files.h"
#include "families/flow/files/usual_parts.h"
#include "families/registry.h"

namespace halftune::anima {
namespace {

flow::NameRules names() {
  std::vector<flow::NameRule> block = {{"mlp.layer1", {"ff.net.0.proj"}}, {"mlp.layer2", {"ff.net.2"}}};
  for (const auto& [native, own] : {std::pair{"self_attn.", "attn1."}, {"cross_attn.", "attn2."}}) {
    for (const auto& [layer, name] : {std::pair{"q_proj", "to_q"},
                                      {"k_proj", "to_k"},
                                      {"v_proj", "to_v"},
                                      {"output_proj", "to_out.0"},
                                      {"q_norm", "norm_q"},
                                      {"k_norm", "norm_k"}}) {
      block.push_back({concat(native, layer), {concat(own, name)}});
    }
  }
  for (const auto& [native, own] :
       {std::pair{"self_attn", "norm1"}, {"cross_attn", "norm2"}, {"mlp", "norm3"}}) {
    for (const int layer : {1, 2})
      block.push_back({concat("adaln_modulation_", native, ".", layer), {concat(own, ".linear_", layer)}});
  }
  return {{"blocks", "transformer_blocks", block},
          {.rules = {{"x_embedder.proj.1", {"patch_embed.proj"}},
                     {"t_embedder.1", {"time_embed.t_embedder"}},
                     {"t_embedding_norm", {"time_embed.norm"}},
                     {"llm_adapter", {flow::conditioner_name}},
                     {"final_layer.adaln_modulation.1", {"norm_out.linear_1"}},
                     {"final_layer.adaln_modulation.2", {"norm_out.linear_2"}},
                     {"final_layer.linear", {"proj_out"}}}}};
}

void measure(const flow::Measurer& shapes, flow::TransformerConfig& config) {
  config.block = {shapes.rows("patch_embed.proj"), shapes.rows("transformer_blocks.0.attn1.norm_q"),
                  shapes.rows("transformer_blocks.0.ff.net.0.proj")};
  config.depths = {shapes.depth("transformer_blocks")};
  config.time_width = shapes.rows("norm_out.linear_1");
  const std::int64_t side = config.block.head_width / 6 * 2;
  config.rope_axes = {config.block.head_width - 2 * side, side, side};

  const std::string conditioner = concat(flow::conditioner_name, ".");
  config.text_block = {shapes.columns(conditioner + "embed"),
                       shapes.rows(conditioner + "blocks.0.cross_attn.q_norm"),
                       shapes.rows(conditioner + "blocks.0.mlp.0")};
  config.text_depths = {shapes.depth(conditioner + "blocks")};
  config.text_width = shapes.columns(conditioner + "blocks.0.cross_attn.k_proj");
  config.vocabulary = shapes.rows(conditioner + "embed");
}

}  // namespace

std::vector<FamilySpec> specs() {
  const FamilySpec spec{
      .name = "anima",
      .title = "Anima",
      // Its files are named as a denoiser's are.
      .components = {{flow::conditioner_name, ComponentKind::denoiser}},
      // kohya's set, with no modulation.
      .targets = {.attention = {"*.attn[12].*"},
                  .standard = {"*.attn[12].*", "*.ff.*"},
                  .examples = "to_q, transformer.transformer_blocks.*.attn2.*"},
      .presets = {.frozen_gib = 4,
                  .step_gib = 2,
                  .gib_for_pairs = 24,
                  .gib_for_own_resolution = 6,
                  .lora_rate = 5e-5,
                  .may_quantise = false},
      .trained_on_tags = true,
      .base_sampling = {30, 4},
      .lora_marks = {"_self_attn_output_proj_", "_mlp_layer1_", "_transformer_transformer_blocks_0_attn1_"},
      .onetrainer_types = {"ANIMA"},
      .ai_toolkit_archs = {"anima"}};
  const flow::Description description{
      .diffusers_class = "CosmosTransformer3DModel",
      .known_keys =
          {.used = "in_channels out_channels num_attention_heads attention_head_dim num_layers mlp_ratio "
                   "text_embed_dim "
                   "adaln_lora_dim rope_scale",
           .harmless =
               "max_size crossattn_proj_in_channels encoder_hidden_states_channels controlnet_block_every_n "
               "img_context_num_tokens img_context_dim_out",
           .fixed = {{"patch_size", {1, 2, 2}},
                     {"concat_padding_mask", true},
                     {"extra_pos_embed_type", nullptr},
                     {"use_crossattn_projection", false},
                     {"img_context_dim_in", nullptr}}},
      .marks = {concat(flow::conditioner_name, ".blocks.0.cross_attn.q_proj.weight")},
      .names = names(),
      .foreign = {"anima-preview", "https://huggingface.co/circlestone-labs/Anima", "anima",
                  "networks.lora_anima"},
      .native_prefix = "net.",
      // Tables that follow from the sizes.
      .spare = {"pos_embedder"},
      .standard = {.block = {2048, 128, 8192},
                   .depths = {28},
                   .text_width = 1024,
                   .time_width = 256,
                   .text_block = {1024, 64, 4096},
                   .text_depths = {6},
                   .vocabulary = 32128,
                   .rope_axes = {44, 42, 42},
                   .rope_scales = {1, 4, 4},
                   .taps = {-1}},
      .measure = measure,
      .patch = 2,
      .text_encoder =
          {.file = {"the text encoder Qwen3 0.6B Base",
                    "circlestone-labs/Anima/split_files/text_encoders/qwen_3_06b_base.safetensors",
                    {"qwen306bbase"}},
           .final_norm = true,
           .blocks = 28},
      .prompt = {.longest = 512},
      .vae = flow::wan_vae(),
      .vae_kind = VaeKind::wan,
      .base_schedule = {.shift = FlowShift::of(3)}};
  FamilySpec whole = flow::spec_of(spec, description);
  whole.idle_keys.emplace_back("model.variant");
  return {whole};
}

}  // namespace halftune::anima
