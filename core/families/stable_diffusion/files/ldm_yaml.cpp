#include <algorithm>
#include <array>

#include "base/strings.h"
#include "families/stable_diffusion/files/layouts.h"

namespace halftune::stable_diffusion {
namespace {

constexpr std::string_view ldm_yaml_mark =
    "# Halftune replaces or removes this file with its model. Delete this line to keep your edits.\n";

std::string ldm_unet_yaml(const UNetConfig& unet) {
  const UNetLevel& first = unet.levels.front();
  std::vector<double> multipliers;
  std::vector<std::int64_t> attending;
  for (std::int64_t factor = 1; const UNetLevel& level : unet.levels) {
    multipliers.push_back(static_cast<double>(level.channels) / static_cast<double>(first.channels));
    if (level.down_depths.front() > 0) attending.insert(attending.begin(), factor);
    factor *= 2;
  }
  return concat(R"(    unet_config:
      target: ldm.modules.diffusionmodules.openaimodel.UNetModel
      params:
        image_size: 32
        in_channels: 4
        out_channels: 4
        use_spatial_transformer: true
        transformer_depth: 1
        use_checkpoint: false
        legacy: false
        model_channels: )",
                first.channels, "\n        channel_mult: [", join(multipliers, ", "),
                "]\n        attention_resolutions: [", join(attending, ", "),
                "]\n        num_res_blocks: ", first.down_depths.size(), "\n        num_heads: ", first.heads,
                "\n        context_dim: ", unet.context_width, "\n");
}

std::string ldm_vae_yaml(const VaeConfig& vae) {
  std::vector<double> multipliers(vae.channels.begin(), vae.channels.end());
  for (double& multiplier : multipliers) multiplier /= static_cast<double>(vae.channels.front());
  return concat(R"(    first_stage_config:
      target: ldm.models.autoencoder.AutoencoderKL
      params:
        embed_dim: 4
        lossconfig:
          target: torch.nn.Identity
        ddconfig:
          double_z: true
          z_channels: 4
          resolution: 256
          in_channels: 3
          out_ch: 3
          attn_resolutions: []
          dropout: 0.0
          ch: )",
                vae.channels.front(), "\n          ch_mult: [", join(multipliers, ", "),
                "]\n          num_res_blocks: ", vae.resnets, "\n");
}

std::string ldm_yaml(const DiffusionModel& model) {
  return concat(ldm_yaml_mark, R"(model:
  target: ldm.models.diffusion.ddpm.LatentDiffusion
  params:
    parameterization: "v"
    linear_start: 0.00085
    linear_end: 0.012
    num_timesteps_cond: 1
    timesteps: 1000
    first_stage_key: jpg
    cond_stage_key: txt
    channels: 4
    cond_stage_trainable: false
    conditioning_key: crossattn
    use_ema: false
    cond_stage_config:
      target: ldm.modules.encoders.modules.FrozenCLIPEmbedder
    image_size: )",
                model.resolution / model.vae.config.pixels_per_latent(),
                "\n    scale_factor: ", model.vae.config.latent_scale, "\n", ldm_unet_yaml(model.unet.config),
                ldm_vae_yaml(model.vae.config));
}

// A YAML file speaks for every model of its name.
bool has_pickled_namesake(const fs::path& model_file) {
  return std::ranges::any_of(std::array{".ckpt", ".pt", ".pth", ".bin"}, [&](const char* extension) {
    return fs::exists(fs::path(model_file).replace_extension(extension));
  });
}

}  // namespace

void update_ldm_yaml(const fs::path& model_file, const DiffusionModel& model) {
  const fs::path path = fs::path(model_file).replace_extension(".yaml");
  if (fs::exists(path) && !(fs::is_regular_file(path) && read_file(path).starts_with(ldm_yaml_mark))) return;
  if (model.version == Version::sd1 && model.prediction == Prediction::v &&
      !has_pickled_namesake(model_file)) {
    write_atomically(path, ldm_yaml(model));
  } else {
    fs::remove(path);
  }
}

}  // namespace halftune::stable_diffusion
