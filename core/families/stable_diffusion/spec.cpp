#include "families/registry.h"
#include "families/stable_diffusion/files/layouts.h"
#include "formats/tensor_file.h"

namespace halftune::stable_diffusion {
namespace {

constexpr const char* unet_config_name = "unet/config.json";

nlohmann::ordered_json controlnet_facts(const TensorTable& file) {
  const TensorTable tensors = controlnet_tensors(file);
  const auto version = controlnet_version(tensors);
  const auto blocks = std::ranges::count_if(
      tensors, [](const auto& entry) { return entry.first.ends_with("attn1.to_q.weight"); });
  return {{"family", version ? nlohmann::ordered_json(name_of(*version)) : nullptr},
          {"names", file.contains("conv_in.weight") ? "diffusers" : "LDM"},
          {"transformer_blocks", blocks}};
}

FamilySpec relative(Version version, const std::string& title, std::int64_t text_width) {
  return {
      .name = name_of(version),
      .title = title,
      .network = "UNet",
      .tasks = {TaskKind::lora, TaskKind::controlnet, TaskKind::embedding, TaskKind::full},
      .components = {{"unet", ComponentKind::denoiser},
                     {"vae", ComponentKind::vae},
                     {"text_encoder", ComponentKind::text_encoder}},
      // kohya's sets.
      .targets = {.attention = {"*.attn[12].*", "*.self_attn.*"},
                  .standard = {"*.attentions.*", "*.encoder.layers.*"},
                  .all = {"*.attentions.*", "*.encoder.layers.*", "*.resnets.*", "*samplers.*"},
                  .examples = "to_q, unet.*.attn2.*"},
      .presets = {.frozen_gib = 2,
                  .step_gib = 2,
                  .gib_for_pairs = 12,
                  .gib_for_controlnet_batches = 24,
                  .trains_text_encoder = true,
                  .embedding_rate = 2e-3,
                  .may_quantise = false,
                  .may_lower_resolution = false,
                  .has_convolutions = true,
                  .regularization_images = 200},
      .idle_keys = {"model.text_encoder", "model.variant", "train.timestep_sampling", "train.timestep_shift"},
      .lora_marks = {"_attentions_", "_input_blocks_", "_output_blocks_"},
      .detect =
          [version](const ModelFiles& files) {
            if (files.file) return identify(*files.file).kind == FileKind::checkpoint;
            const nlohmann::json config = files.config(unet_config_name);
            const bool has_unet = !config.empty() || files.config(pipeline_index_name).contains("unet");
            return has_unet && version_of_config(config) == version;
          },
      .unsupported =
          [](const ModelFiles& files) {
            return files.file ? "" : unsupported_unet_config(files.path, files.config(unet_config_name));
          },
      .summarise = [](const ModelFiles& files) { return summary_of(open_diffusion_model(files)); },
      .controlnet_facts = controlnet_facts,
      .text_width = text_width};
}

}  // namespace

std::vector<FamilySpec> specs() {
  FamilySpec sd1 = relative(Version::sd1, "SD 1.x", 768);
  sd1.onetrainer_types = {"STABLE_DIFFUSION_15"};

  FamilySpec sd2 = relative(Version::sd2, "SD 2.x", 1024);
  sd2.onetrainer_types = {"STABLE_DIFFUSION_20", "STABLE_DIFFUSION_20_BASE", "STABLE_DIFFUSION_21",
                          "STABLE_DIFFUSION_21_BASE"};

  FamilySpec sdxl = relative(Version::sdxl, "SDXL", 2048);
  sdxl.components.push_back({"text_encoder_2", ComponentKind::text_encoder});
  ImagePresets& presets = sdxl.presets;
  presets.frozen_gib = 5;
  presets.step_gib = 4;
  presets.gib_for_pairs = 24;
  presets.gib_for_controlnet_batches = 80;
  presets.gib_for_own_resolution = 8;
  presets.trains_text_encoder = false;  // its two overfit quickly at the UNet's rate
  presets.embedding_rate = 1e-3;
  sdxl.onetrainer_types = {"STABLE_DIFFUSION_XL_10_BASE"};
  return {sd1, sd2, sdxl};
}

}  // namespace halftune::stable_diffusion
