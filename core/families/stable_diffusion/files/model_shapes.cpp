#include <algorithm>

#include "base/error.h"
#include "families/stable_diffusion/files/layouts.h"

namespace halftune::stable_diffusion {
namespace {

constexpr std::int64_t standard_head_width = 64;

const StoredTensor* first_ending(const TensorTable& tensors, std::string_view suffix) {
  const auto found =
      std::ranges::find_if(tensors, [&](const auto& at) { return at.first.ends_with(suffix); });
  return found == tensors.end() ? nullptr : &found->second;
}

std::int64_t depth_of(const TensorTable& tensors, const std::string& transformer) {
  const std::int64_t blocks = count_numbered(tensors, transformer + "transformer_blocks.");
  return blocks == 0 && has_prefix(tensors, transformer + "proj_in.") ? blockless_depth : blocks;
}

std::vector<std::int64_t> depths_of(const TensorTable& tensors, const std::string& block) {
  std::vector<std::int64_t> depths(count_numbered(tensors, block + "resnets."));
  for (std::size_t index = 0; index < depths.size(); ++index) {
    depths[index] = depth_of(tensors, concat(block, "attentions.", index, "."));
  }
  return depths;
}

}  // namespace

std::int64_t context_width_of(const TensorTable& unet) {
  const StoredTensor* keys = first_ending(unet, "attn2.to_k.weight");
  if (keys == nullptr || keys->shape.size() != 2) {
    throw InputError("its UNet takes no text, so it is not Stable Diffusion 1.x, 2.x or SDXL.");
  }
  return keys->shape[1];
}

std::optional<Version> version_by_width(std::int64_t context_width) {
  for (const Version version : {Version::sd1, Version::sd2, Version::sdxl}) {
    if (spec_of(version).text_width == context_width) return version;
  }
  return std::nullopt;
}

UNetConfig unet_encoder_config_of(const TensorTable& tensors, Version version) {
  UNetConfig config;
  const std::int64_t levels = count_numbered(tensors, "down_blocks.");
  for (std::int64_t index = 0; index < std::max<std::int64_t>(levels, 1); ++index) {
    UNetLevel& level = config.levels.emplace_back();
    level.channels = side_of(tensors, concat("down_blocks.", index, ".resnets.0.conv1.weight"), 0);
    level.heads = version == Version::sd1 ? 8 : level.channels / standard_head_width;
    level.down_depths = depths_of(tensors, concat("down_blocks.", index, "."));
  }
  config.middle_resnets = count_numbered(tensors, "mid_block.resnets.");
  config.middle_depth = depth_of(tensors, "mid_block.attentions.0.");
  if (first_ending(tensors, "attn2.to_k.weight") != nullptr) config.context_width = context_width_of(tensors);
  if (version == Version::sdxl) config.added_width = side_of(tensors, "add_embedding.linear_1.weight", 1);
  const StoredTensor* projection = first_ending(tensors, "proj_in.weight");
  config.linear_projection = projection != nullptr && projection->shape.size() == 2;
  return config;
}

UNetConfig unet_config_of(const TensorTable& tensors, Version version) {
  UNetConfig config = unet_encoder_config_of(tensors, version);
  const std::size_t levels = config.levels.size();
  for (std::size_t index = 0; index < levels; ++index) {
    UNetLevel& level = config.levels[index];
    level.up_depths = depths_of(tensors, concat("up_blocks.", levels - 1 - index, "."));
    if (level.up_depths.size() != level.down_depths.size() + 1) {
      throw InputError("level ", index, " of its UNet is incomplete. Download it again.");
    }
  }
  config.context_width = context_width_of(tensors);
  return config;
}

ClipConfig clip_config_of(const TensorTable& tensors, Version version, std::size_t encoder_index) {
  const bool open_clip = version == Version::sd2 || encoder_index == 1;
  ClipConfig config;
  config.vocabulary = side_of(tensors, "text_model.embeddings.token_embedding.weight", 0);
  if (config.vocabulary <= clip_end_id) throw InputError("its text encoder lacks CLIP's vocabulary.");
  config.width = side_of(tensors, "text_model.embeddings.token_embedding.weight", 1);
  config.hidden_width = side_of(tensors, "text_model.encoder.layers.0.mlp.fc1.weight", 0);
  config.heads = config.width / standard_head_width;
  config.blocks = count_numbered(tensors, "text_model.encoder.layers.");
  if (encoder_index == 1) config.pooled_width = side_of(tensors, "text_projection.weight", 0);
  config.pad_id = open_clip ? 0 : clip_end_id;
  config.activation = open_clip ? ClipActivation::gelu : ClipActivation::quick_gelu;
  config.penultimate = version == Version::sdxl;
  return config;
}

std::string unsupported_unet(std::int64_t input_channels, std::int64_t context_width) {
  if (context_width == 1280) return "the SDXL refiner";
  switch (input_channels) {
    case latent_channels:
      return "";
    case 5:
      return "a depth-to-image model";
    case 7:
      return "an upscaler";
    case 8:
      return "an InstructPix2Pix model";
    case 9:
      return "an inpainting model";
    default:
      return concat("a model with ", input_channels, " input channels");
  }
}

}  // namespace halftune::stable_diffusion
