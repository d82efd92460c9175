#include "formats/vae_names.h"

#include "base/strings.h"

namespace halftune {
namespace {

Prefixes kl_vae_prefixes(const TensorTable& tensors) {
  Prefixes prefixes = ldm_vae_prefixes(count_numbered(tensors, "encoder.down."),
                                       count_numbered(tensors, "decoder.up.0.block."));
  prefixes["encoder.quant_conv"] = "quant_conv";
  prefixes["decoder.post_quant_conv"] = "post_quant_conv";
  for (const std::string half : {"encoder", "decoder"}) {
    const std::string attention = half + ".mid_block.attentions.0.";
    for (const auto& [old, present] :
         {std::pair{"query", "to_q"}, {"key", "to_k"}, {"value", "to_v"}, {"proj_attn", "to_out.0"}}) {
      prefixes[attention + old] = attention + present;
    }
  }
  return prefixes;
}

// Wan lists resnets and resamplers together: all in one list, or in one for each level.
Prefixes wan_vae_prefixes(const TensorTable& tensors) {
  Prefixes prefixes = {{"conv1", "quant_conv"}, {"conv2", "post_quant_conv"}};
  const auto add = [&](const std::string& wan, const std::string& diffusers) {
    prefixes[wan] = diffusers;
    for (const auto& [from, to] : {std::pair{".residual.0", ".norm1"},
                                   {".residual.2", ".conv1"},
                                   {".residual.3", ".norm2"},
                                   {".residual.6", ".conv2"},
                                   {".shortcut", ".conv_shortcut"}}) {
      prefixes[wan + from] = diffusers + to;
    }
  };
  const auto resamples = [&](const std::string& wan) { return has_prefix(tensors, wan + ".resample."); };
  for (const auto& [half, way] : {std::pair{"encoder.", "down"}, {"decoder.", "up"}}) {
    for (const auto& [wan, diffusers] : {std::pair{"conv1", "conv_in"},
                                         {"head.0", "norm_out"},
                                         {"head.2", "conv_out"},
                                         {"middle.0", "mid_block.resnets.0"},
                                         {"middle.1", "mid_block.attentions.0"},
                                         {"middle.2", "mid_block.resnets.1"}}) {
      add(concat(half, wan), concat(half, diffusers));
    }
    const std::string list = concat(half, way, "samples.");
    for (std::int64_t level = count_numbered(tensors, list); level-- > 0;) {
      const std::string block = concat(half, way, "_blocks.", level);
      const std::string inner = concat(list, level, ".", way, "samples.");
      add(concat(list, level), block);
      for (std::int64_t index = count_numbered(tensors, inner); index-- > 0;) {
        const std::string wan = concat(inner, index);
        add(wan, resamples(wan) ? concat(block, ".", way, "sampler") : concat(block, ".resnets.", index));
      }
    }
  }
  // diffusers keeps an encoder's one list, but divides a decoder's.
  std::int64_t level = 0;
  std::int64_t resnet = 0;
  for (std::int64_t index = 0; index < count_numbered(tensors, "decoder.upsamples."); ++index) {
    const std::string wan = concat("decoder.upsamples.", index);
    if (resamples(wan)) {
      add(wan, concat("decoder.up_blocks.", level++, ".upsamplers.0"));
      resnet = 0;
    } else {
      add(wan, concat("decoder.up_blocks.", level, ".resnets.", resnet++));
    }
  }
  return prefixes;
}

}  // namespace

Prefixes ldm_vae_prefixes(std::int64_t levels, std::int64_t resnets) {
  Prefixes prefixes;
  const auto add_resnet = [&](const std::string& ldm, const std::string& diffusers) {
    prefixes[ldm] = diffusers;
    prefixes[ldm + ".nin_shortcut"] = diffusers + ".conv_shortcut";
  };
  for (const std::string half : {"encoder", "decoder"}) {
    prefixes[half + ".norm_out"] = half + ".conv_norm_out";
    add_resnet(half + ".mid.block_1", half + ".mid_block.resnets.0");
    add_resnet(half + ".mid.block_2", half + ".mid_block.resnets.1");
    for (const auto& [ldm, diffusers] : {std::pair{"norm", "group_norm"},
                                         {"q", "to_q"},
                                         {"k", "to_k"},
                                         {"v", "to_v"},
                                         {"proj_out", "to_out.0"}}) {
      prefixes[concat(half, ".mid.attn_1.", ldm)] = concat(half, ".mid_block.attentions.0.", diffusers);
    }
  }
  for (std::int64_t level = 0; level < levels; ++level) {
    const std::string down = concat("encoder.down_blocks.", level);
    const std::string up = concat("decoder.up_blocks.", levels - 1 - level);
    prefixes[concat("encoder.down.", level, ".downsample")] = down + ".downsamplers.0";
    prefixes[concat("decoder.up.", level, ".upsample")] = up + ".upsamplers.0";
    for (std::int64_t index = 0; index < resnets; ++index) {
      add_resnet(concat("encoder.down.", level, ".block.", index), concat(down, ".resnets.", index));
      add_resnet(concat("decoder.up.", level, ".block.", index), concat(up, ".resnets.", index));
    }
  }
  return prefixes;
}

TensorTable canonical_vae(const TensorTable& tensors) {
  const bool wan = tensors.contains("decoder.head.0.gamma") || tensors.contains("decoder.norm_out.gamma");
  TensorTable result = translated(tensors, wan ? wan_vae_prefixes(tensors) : kl_vae_prefixes(tensors));
  std::erase_if(result, [](const auto& entry) {
    return entry.first.starts_with("loss.") || entry.first.starts_with("model_ema.");
  });
  for (auto& [name, tensor] : result) {
    Shape& shape = tensor.shape;
    if (shape.size() == 5 && shape[2] == 1) shape.erase(shape.begin() + 2);
    // LDM's attention has 1x1 convolutions where diffusers' has linear layers.
    const bool pointwise = shape.size() == 4 && shape[2] == 1 && shape[3] == 1;
    if (pointwise && !wan && name.find(".attentions.") != std::string::npos) shape.resize(2);
  }
  return result;
}

}  // namespace halftune
