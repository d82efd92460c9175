#include "families/random_model.h"
#include "families/stable_diffusion/model.h"

namespace halftune::stable_diffusion {
namespace {

constexpr std::int64_t size_features = size_id_count * 256;

ClipConfig clip_of(std::int64_t width, std::int64_t blocks, std::int64_t pooled_width = 0) {
  return {clip_end_id + 1, width, 4 * width, width / 64, blocks, pooled_width};
}

std::shared_ptr<const ImageModel> networks_of(const UNetConfig& unet, const std::vector<ClipConfig>& encoders,
                                              const VaeConfig& vae = {{128, 256, 512, 512}, 2, 32, 0.18215}) {
  DiffusionModel model{.version = unet.added_width > 0 ? Version::sdxl : Version::sd1};
  model.unet.config = unet;
  model.vae.config = vae;
  for (const ClipConfig& config : encoders) model.text_encoders.push_back({.config = config});
  return std::make_shared<Networks>(std::move(model));
}

}  // namespace

std::vector<RandomModel> random_models() {
  const UNetConfig small{.levels = {{32, 1, {0}, {0, 0}}, {64, 1, {1}, {1, 0}}},
                         .context_width = 64,
                         .added_width = 64 + size_features,
                         .groups = 8,
                         .linear_projection = true};
  const UNetConfig sd15{.levels = {{320, 8, {1, 1}, {1, 1, 1}},
                                   {640, 8, {1, 1}, {1, 1, 1}},
                                   {1280, 8, {1, 1}, {1, 1, 1}},
                                   {1280, 8, {0, 0}, {0, 0, 0}}},
                        .context_width = 768};
  const UNetConfig sdxl{.levels = {{320, 5, {0, 0}, {0, 0, 0}},
                                   {640, 10, {2, 2}, {2, 2, 2}},
                                   {1280, 20, {10, 10}, {10, 10, 10}}},
                        .middle_depth = 10,
                        .context_width = 2048,
                        .added_width = 1280 + size_features,
                        .linear_projection = true};
  return {{"a small UNet",
           "sd1",
           0,
           {{}, {Quantisation::nf4, true}},
           networks_of(small, {clip_of(64, 2, 64)}, {{64, 128}, 1, 32, 0.13025})},
          {"SD 1.5 at 512 px", "sd1", 512, {}, networks_of(sd15, {clip_of(768, 12)})},
          {"SDXL at 1024 px",
           "sdxl",
           1024,
           {{Quantisation::none, false, 6.25}, {Quantisation::nf4, true, 3.5}},
           networks_of(sdxl, {clip_of(768, 12), clip_of(1280, 32, 1280)})}};
}

}  // namespace halftune::stable_diffusion
