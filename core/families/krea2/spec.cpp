#include "families/flow/files/usual_parts.h"
#include "families/registry.h"

namespace halftune::krea2 {
namespace {

flow::NameRules names() {
  const std::vector<flow::NameRule> block = {{"attn.wq", {"attn.to_q"}},
                                             {"attn.wk", {"attn.to_k"}},
                                             {"attn.wv", {"attn.to_v"}},
                                             {"attn.wo", {"attn.to_out.0"}},
                                             {"attn.gate", {"attn.to_gate"}},
                                             {"attn.qknorm.qnorm.scale", {"attn.norm_q.weight"}},
                                             {"attn.qknorm.knorm.scale", {"attn.norm_k.weight"}},
                                             {"mlp", {"ff"}},
                                             {"prenorm.scale", {"norm1.weight"}},
                                             {"postnorm.scale", {"norm2.weight"}},
                                             {"mod.lin", {"scale_shift_table"}, flow::Change::six_rows}};
  return {{"blocks", "transformer_blocks", block},
          {"txtfusion.layerwise_blocks", "text_fusion.layerwise_blocks", block},
          {"txtfusion.refiner_blocks", "text_fusion.refiner_blocks", block},
          {.rules = {{"first", {"img_in"}},
                     {"tmlp.0", {"time_embed.linear_1"}},
                     {"tmlp.2", {"time_embed.linear_2"}},
                     {"tproj.1", {"time_mod_proj"}},
                     {"txtfusion.projector", {"text_fusion.projector"}},
                     {"txtmlp.0.scale", {"txt_in.norm.weight"}},
                     {"txtmlp.1", {"txt_in.linear_1"}},
                     {"txtmlp.3", {"txt_in.linear_2"}},
                     {"last.modulation.lin", {"final_layer.scale_shift_table"}},
                     {"last.norm.scale", {"final_layer.norm.weight"}},
                     {"last.linear", {"final_layer.linear"}}}}};
}

void measure(const flow::Measurer& shapes, flow::TransformerConfig& config) {
  const auto sizes_of = [&](const std::string& block) {
    return flow::BlockSizes{shapes.rows(block + "norm1"), shapes.rows(block + "attn.norm_q"),
                            shapes.rows(block + "ff.up"), shapes.rows(block + "attn.to_k")};
  };
  config.block = sizes_of("transformer_blocks.0.");
  config.depths = {shapes.depth("transformer_blocks")};
  config.text_block = sizes_of("text_fusion.layerwise_blocks.0.");
  config.text_depths = {shapes.depth("text_fusion.layerwise_blocks"),
                        shapes.depth("text_fusion.refiner_blocks")};
  config.text_width = config.text_block.width;
  config.time_features = shapes.columns("time_embed.linear_1");
}

}  // namespace

std::vector<FamilySpec> specs() {
  const FamilySpec spec{
      .name = "krea2",
      .title = "Krea 2",
      .targets = {.attention = {"transformer.transformer_blocks.*.attn.*"},
                  .standard = {"transformer.transformer_blocks.*"},
                  .examples = "to_q, transformer.transformer_blocks.*.ff.*"},
      .presets = {.frozen_gib = 24, .step_gib = 5, .gib_for_pairs = 80, .gib_for_own_resolution = 12},
      .base_sampling = {28, 5.5},
      .distilled_sampling = UsualSampling{8, 1},
      .training_adapter = "ostris/krea2_turbo_training_adapter/krea2_turbo_training_adapter_v1.safetensors",
      .base_model = "krea/Krea-2-Raw",
      .lora_marks = {"_attn_wq_", "_attn_to_gate_", "_ff_gate_"},
      .onetrainer_types = {"KREA_2"},
      .ai_toolkit_archs = {"krea2"}};
  const flow::Description description{
      .diffusers_class = "Krea2Transformer2DModel",
      .known_keys = {.used = "in_channels num_layers attention_head_dim num_attention_heads "
                             "num_key_value_heads intermediate_size "
                             "timestep_embed_dim text_hidden_dim num_text_layers text_num_attention_heads "
                             "text_num_key_value_heads "
                             "text_intermediate_size num_layerwise_text_blocks num_refiner_text_blocks "
                             "axes_dims_rope rope_theta norm_eps"},
      .marks = {"text_fusion.projector.weight"},
      .names = names(),
      .foreign = {"Krea-2", "https://github.com/krea-ai/krea-2", "krea2", "networks.lora_krea2"},
      .standard = {.block = {6144, 128, 16384, 1536},
                   .depths = {28},
                   .text_width = 2560,
                   .text_block = {2560, 128, 6912},
                   .text_depths = {2, 2},
                   .rope_axes = {32, 48, 48},
                   .rope_theta = 1000,
                   .epsilon = 1e-5,
                   .taps = {2, 5, 8, 11, 14, 17, 20, 23, 26, 29, 32, 35}},
      .measure = measure,
      .patch = 2,
      .text_encoder = flow::qwen3_vl_4b(),
      .prompt = {.after = flow::reply_turn,
                 .dropped = concat("<|im_start|>system\nDescribe the image by detailing the color, shape, "
                                   "size, texture, quantity, "
                                   "text, spatial relationships of the objects and background:<|im_end|>\n",
                                   flow::user_turn),
                 .longest = 512,
                 .keeps_ending = true},
      .vae = flow::wan_vae(),
      .vae_kind = VaeKind::wan,
      .base_schedule = {.shift = {0.5, 1.15, 6400}, .training_shift = FlowShift::of(2.5)},
      .distilled_schedule = {.own_mu = [](double /*tokens*/, double /*steps*/) { return 1.15; }},
      .variant = flow::variant_by_index};
  return {flow::spec_of(spec, description)};
}

}  // namespace halftune::krea2
