#include "families/stable_diffusion/files/names.h"

#include <ranges>

#include "base/error.h"
#include "families/stable_diffusion/files/layouts.h"
#include "formats/row_slices.h"
#include "formats/vae_names.h"

namespace halftune::stable_diffusion {
namespace {

void add_unet_resnet(Prefixes& prefixes, const std::string& ldm, const std::string& diffusers) {
  prefixes[ldm] = diffusers;
  for (const auto& [from, to] : {std::pair{".in_layers.0", ".norm1"},
                                 {".in_layers.2", ".conv1"},
                                 {".emb_layers.1", ".time_emb_proj"},
                                 {".out_layers.0", ".norm2"},
                                 {".out_layers.3", ".conv2"},
                                 {".skip_connection", ".conv_shortcut"}}) {
    prefixes[ldm + from] = diffusers + to;
  }
}

// LDM numbers its blocks straight through, so their names depend on the UNet's layout.
Prefixes ldm_unet_prefixes(const UNetConfig& layout) {
  Prefixes prefixes = {{"time_embed.0", "time_embedding.linear_1"},
                       {"time_embed.2", "time_embedding.linear_2"},
                       {"label_emb.0.0", "add_embedding.linear_1"},
                       {"label_emb.0.2", "add_embedding.linear_2"},
                       {"input_blocks.0.0", "conv_in"},
                       {"middle_block.1", "mid_block.attentions.0"},
                       {"out.0", "conv_norm_out"},
                       {"out.2", "conv_out"}};
  add_unet_resnet(prefixes, "middle_block.0", "mid_block.resnets.0");
  add_unet_resnet(prefixes, "middle_block.2", "mid_block.resnets.1");

  const auto add_stage = [&](const std::string& ldm, const std::string& block, std::size_t index,
                             bool attends) {
    add_unet_resnet(prefixes, ldm + ".0", concat(block, ".resnets.", index));
    if (attends) prefixes[ldm + ".1"] = concat(block, ".attentions.", index);
  };
  std::size_t input = 1;
  std::size_t output = 0;
  for (std::size_t level = 0; level < layout.levels.size(); ++level) {
    const auto& down = layout.levels[level].down_depths;
    const auto& up = layout.levels[layout.levels.size() - 1 - level].up_depths;
    for (std::size_t index = 0; index < down.size(); ++index) {
      add_stage(concat("input_blocks.", input++), concat("down_blocks.", level), index, down[index] != 0);
    }
    for (std::size_t index = 0; index < up.size(); ++index) {
      add_stage(concat("output_blocks.", output++), concat("up_blocks.", level), index, up[index] != 0);
    }
    if (level + 1 == layout.levels.size()) break;
    prefixes[concat("input_blocks.", input++, ".0.op")] =
        concat("down_blocks.", level, ".downsamplers.0.conv");
    prefixes[concat("output_blocks.", output - 1, up.back() != 0 ? ".2.conv" : ".1.conv")] =
        concat("up_blocks.", level, ".upsamplers.0.conv");
  }
  return prefixes;
}

UNetConfig ldm_layout(const TensorTable& ldm) {
  const auto depth = [&](const char* side, std::int64_t block) {
    return count_numbered(ldm, concat(side, block, ".1.transformer_blocks."));
  };
  UNetConfig layout;
  layout.levels.emplace_back();
  for (std::int64_t block = 1; has_prefix(ldm, concat("input_blocks.", block, ".")); ++block) {
    if (has_prefix(ldm, concat("input_blocks.", block, ".0.op."))) {
      layout.levels.emplace_back();
    } else {
      layout.levels.back().down_depths.push_back(depth("input_blocks.", block));
    }
  }
  std::int64_t block = 0;
  for (UNetLevel& level : std::views::reverse(layout.levels)) {
    while (level.up_depths.size() <= level.down_depths.size()) {
      level.up_depths.push_back(depth("output_blocks.", block++));
    }
  }
  return layout;
}

Prefixes open_clip_prefixes(std::int64_t blocks) {
  Prefixes prefixes = {{"positional_embedding", "text_model.embeddings.position_embedding.weight"},
                       {"token_embedding", "text_model.embeddings.token_embedding"},
                       {"ln_final", "text_model.final_layer_norm"}};
  for (std::int64_t block = 0; block < blocks; ++block) {
    for (const auto& [from, to] : {std::pair{".ln_1", ".layer_norm1"},
                                   {".ln_2", ".layer_norm2"},
                                   {".mlp.c_fc", ".mlp.fc1"},
                                   {".mlp.c_proj", ".mlp.fc2"},
                                   {".attn", ".self_attn"}}) {
      prefixes[concat("transformer.resblocks.", block, from)] =
          concat("text_model.encoder.layers.", block, to);
    }
  }
  return prefixes;
}

Prefixes inverted(const Prefixes& prefixes) {
  Prefixes inverse;
  for (const auto& [from, to] : prefixes) inverse[to] = from;
  return inverse;
}

// OpenCLIP stacks q, k and v in one tensor.
void unstack_projections(TensorTable& tensors, const std::string& attention, const std::string& part) {
  const std::string stacked = concat(attention, ".in_proj_", part);
  if (!tensors.contains(stacked)) return;
  const Shape& shape = tensors.at(stacked).shape;
  const std::int64_t rows = shape.empty() ? 0 : shape[0] / 3;
  split_rows(tensors, stacked, attention, {{".q_proj.", rows}, {".k_proj.", rows}, {".v_proj.", rows}}, part);
}

}  // namespace

TensorTable unet_from_ldm(const TensorTable& ldm) {
  return translated(ldm, ldm_unet_prefixes(ldm_layout(ldm)));
}

TensorTable controlnet_from_ldm(const TensorTable& ldm) {
  Prefixes prefixes = ldm_unet_prefixes(ldm_layout(ldm));
  prefixes["middle_block_out.0"] = "controlnet_mid_block";
  for (std::int64_t index = count_numbered(ldm, "zero_convs."); index-- > 0;) {
    prefixes[concat("zero_convs.", index, ".0")] = concat("controlnet_down_blocks.", index);
  }
  // The activations between the hint's layers have numbers too.
  const auto hint = [](std::int64_t layer) { return concat("input_hint_block.", 2 * layer); };
  for (std::int64_t layer = 0; has_prefix(ldm, hint(layer) + "."); ++layer) {
    const std::string inner =
        has_prefix(ldm, hint(layer + 1) + ".") ? concat("blocks.", layer - 1) : "conv_out";
    prefixes[hint(layer)] = "controlnet_cond_embedding." + (layer == 0 ? "conv_in" : inner);
  }
  return translated(ldm, prefixes);
}

TensorTable canonical_clip(const TensorTable& tensors) {
  const std::int64_t open_clip_blocks = count_numbered(tensors, "transformer.resblocks.");
  Prefixes prefixes = open_clip_prefixes(open_clip_blocks);
  for (const std::string part : {"embeddings", "encoder", "final_layer_norm"}) {
    prefixes[part] = "text_model." + part;
  }
  TensorTable result = translated(tensors, prefixes);
  for (std::int64_t block = 0; block < open_clip_blocks; ++block) {
    for (const char* part : {"weight", "bias"}) {
      unstack_projections(result, concat("text_model.encoder.layers.", block, ".self_attn"), part);
    }
  }
  // The bare key multiplies from the right. The matrix is square, so no shape check would catch the mistake.
  if (auto bare = result.extract("text_projection"); bare && bare.mapped().shape.size() == 2) {
    std::swap(bare.mapped().shape[0], bare.mapped().shape[1]);
    bare.mapped().transposed = true;
    result.emplace("text_projection.weight", bare.mapped());
  }
  // Merging tools corrupt position_ids, and they are always 0 to 76.
  std::erase_if(result, [](const auto& entry) {
    return entry.first.ends_with("position_ids") || entry.first == "logit_scale" ||
           entry.first == "attn_mask";
  });
  return result;
}

LdmNames::LdmNames(const UNetConfig& config) : prefixes_(inverted(ldm_unet_prefixes(config))) {}

LdmNames::LdmNames(const VaeConfig& config)
    : prefixes_(inverted(ldm_vae_prefixes(std::ssize(config.channels), config.resnets + 1))) {}

LdmNames::LdmNames(const ClipConfig& config) : prefixes_(inverted(open_clip_prefixes(config.blocks))) {
  prefixes_["text_projection.weight"] = "text_projection";
}

std::string LdmNames::of(const std::string& diffusers_path) const {
  return translated(diffusers_path, prefixes_);
}

}  // namespace halftune::stable_diffusion
