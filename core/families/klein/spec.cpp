#include "families/flow/files/flow_files.h"
#include "families/flow/files/usual_parts.h"
#include "families/registry.h"

namespace halftune::klein {
namespace {

constexpr std::int64_t small_width = 3072;

flow::NameRules names() {
  return {{"double_blocks",
           "transformer_blocks",
           {{"img_attn.qkv", {"attn.to_q", "attn.to_k", "attn.to_v"}},
            {"img_attn.proj", {"attn.to_out.0"}},
            {"img_attn.norm.query_norm.scale", {"attn.norm_q.weight"}},
            {"img_attn.norm.key_norm.scale", {"attn.norm_k.weight"}},
            {"img_mlp.0", {"ff.linear_in"}},
            {"img_mlp.2", {"ff.linear_out"}},
            {"txt_attn.qkv", {"attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"}},
            {"txt_attn.proj", {"attn.to_add_out"}},
            {"txt_attn.norm.query_norm.scale", {"attn.norm_added_q.weight"}},
            {"txt_attn.norm.key_norm.scale", {"attn.norm_added_k.weight"}},
            {"txt_mlp.0", {"ff_context.linear_in"}},
            {"txt_mlp.2", {"ff_context.linear_out"}}}},
          {"single_blocks",
           "single_transformer_blocks",
           {{"linear1", {"attn.to_qkv_mlp_proj"}},
            {"linear2", {"attn.to_out"}},
            {"norm.query_norm.scale", {"attn.norm_q.weight"}},
            {"norm.key_norm.scale", {"attn.norm_k.weight"}}}},
          {.rules = {{"img_in", {"x_embedder"}},
                     {"txt_in", {"context_embedder"}},
                     {"time_in.in_layer", {"time_guidance_embed.timestep_embedder.linear_1"}},
                     {"time_in.out_layer", {"time_guidance_embed.timestep_embedder.linear_2"}},
                     {"double_stream_modulation_img.lin", {"double_stream_modulation_img.linear"}},
                     {"double_stream_modulation_txt.lin", {"double_stream_modulation_txt.linear"}},
                     {"single_stream_modulation.lin", {"single_stream_modulation.linear"}},
                     {"final_layer.adaLN_modulation.1", {"norm_out.linear"}, flow::Change::swapped_halves},
                     {"final_layer.linear", {"proj_out"}}}}};
}

void measure(const flow::Measurer& shapes, flow::TransformerConfig& config) {
  config.block = {shapes.rows("x_embedder"), shapes.rows("transformer_blocks.0.attn.norm_q"),
                  shapes.columns("transformer_blocks.0.ff.linear_out")};
  config.depths = {shapes.depth("transformer_blocks"), shapes.depth("single_transformer_blocks")};
  config.text_width = shapes.columns("context_embedder") / std::max<std::int64_t>(std::ssize(config.taps), 1);
  config.time_features = shapes.columns("time_guidance_embed.timestep_embedder.linear_1");
}

std::string unsupported(const ModelFiles& files) {
  const bool guided =
      files.file
          ? flow::mentions(files, "guidance_in.") || flow::mentions(files, "guidance_embedder.")
          : files.config(flow::transformer_config_name).value("guidance_embeds", nlohmann::json()) != false;
  return guided ? "FLUX.2 dev" : "";
}

// The pipeline that caches its references' keys is for a distilled model, and does not record that.
std::optional<Variant> variant(const nlohmann::json& index, const flow::Measurer& shapes) {
  if (index.value("_class_name", nlohmann::json()) == "Flux2KleinKVPipeline") return Variant::distilled;
  return flow::variant_by_index(index, shapes);
}

// The makers' fit, through 10 and 200 steps.
double sampling_mu(double tokens, double steps) {
  const double many = 1.6927e-4 * tokens + 0.45666666;
  return tokens > 4300 ? many : std::lerp(8.73809524e-5 * tokens + 1.89833333, many, (steps - 10) / 190);
}

bool is_large(const ModelFiles& files) {
  if (!files.file) {
    const nlohmann::json config = files.config(flow::transformer_config_name);
    const nlohmann::json heads = config.value("num_attention_heads", nlohmann::json());
    return config.value("attention_head_dim", nlohmann::json()) == 128 && heads > small_width / 128;
  }
  return std::ranges::any_of(files.file->tensors, [](const auto& entry) {
    const auto& [name, tensor] = entry;
    return (name.ends_with("img_in.weight") || name.ends_with("x_embedder.weight")) &&
           tensor.shape > Shape{small_width + 1};
  });
}

FamilySpec relative(FamilySpec spec, const flow::TransformerConfig& standard,
                    const flow::TextEncoderNeed& text_encoder) {
  spec.targets = {.attention = {"*transformer_blocks.*.attn.*"},
                  .standard = {"*transformer_blocks.*"},
                  .examples = "to_q, transformer.single_transformer_blocks.*"};
  spec.takes_references = true;
  spec.base_sampling = {20, 5};
  spec.distilled_sampling = {4, 1};
  const std::string size = spec.title.substr(spec.title.rfind(' ') + 1);
  spec.base_model = "black-forest-labs/FLUX.2-klein-base-" + size;
  spec.lora_marks = {"_linear1_", "_to_qkv_mlp_proj_"};
  spec.onetrainer_types = {"FLUX_2"};
  spec.ai_toolkit_archs = {"flux2_" + spec.name};
  flow::Description description{
      .diffusers_class = "Flux2Transformer2DModel",
      .known_keys =
          {.used =
               "in_channels out_channels num_layers num_single_layers attention_head_dim num_attention_heads "
               "joint_attention_dim timestep_guidance_channels mlp_ratio axes_dims_rope rope_theta eps "
               "guidance_embeds",
           .fixed = {{"patch_size", 1}}},
      .marks = {"double_stream_modulation_img.linear.weight"},
      .names = names(),
      .foreign = {"Flux.2-klein-" + ascii_lower(size), "https://github.com/black-forest-labs/flux2",
                  "flux_2_" + spec.name, "networks.lora_flux_2"},
      .standard = standard,
      .measure = measure,
      .unsupported = unsupported,
      .text_encoder = text_encoder,
      .prompt = {.before = flow::user_turn,
                 .after = concat(flow::reply_turn, "<think>\n\n</think>\n\n"),
                 .longest = 512,
                 .pad_multiple = 512},
      .vae = flow::patched_vae(),
      .vae_kind = VaeKind::kl_patched,
      .base_schedule = {.own_mu = sampling_mu, .training_shift = {0.5, 1.15}},
      .distilled_schedule = {.own_mu = sampling_mu},
      .variant = variant};
  description.standard.rope_axes = {32, 32, 32, 32};
  description.standard.rope_theta = 2000;
  description.standard.taps = {9, 18, 27};
  spec = flow::spec_of(std::move(spec), std::move(description));
  spec.detect = [either = spec.detect, large = standard.block.width > small_width](const ModelFiles& files) {
    return either(files) && is_large(files) == large;
  };
  return spec;
}

}  // namespace

std::vector<FamilySpec> specs() {
  const flow::TextEncoderNeed larger{
      {"the text encoder Qwen3 8B",
       "Comfy-Org/flux2-klein-9B/split_files/text_encoders/qwen_3_8b_fp8mixed.safetensors",
       {"qwen38b"}}};
  return {relative(
              {.name = "klein_4b",
               .title = "FLUX.2 klein 4B",
               .presets = {.frozen_gib = 8, .step_gib = 3, .gib_for_pairs = 32, .gib_for_own_resolution = 6}},
              {.block = {small_width, 128, 9216}, .depths = {5, 20}, .text_width = 2560}, flow::qwen3_4b()),
          relative({.name = "klein_9b",
                    .title = "FLUX.2 klein 9B",
                    .presets = {.frozen_gib = 17,
                                .step_gib = 4,
                                .gib_for_pairs = 80,
                                .gib_for_own_resolution = 12,
                                .lora_rate = 5e-5}},
                   {.block = {4096, 128, 12288}, .depths = {8, 24}, .text_width = 4096}, larger)};
}

}  // namespace halftune::klein
