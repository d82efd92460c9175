#include "formats/vae_file.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "base/bounded_json.h"
#include "formats/config_ledger.h"
#include "formats/model_layout.h"
#include "formats/tensor_file.h"
#include "formats/vae_names.h"

namespace halftune {
namespace {

constexpr double batch_norm_epsilon = 1e-4;

// A whole checkpoint has its VAE under a prefix.
TensorTable vae_part(const TensorTable& file) {
  for (const char* prefix : {"first_stage_model.", "vae."}) {
    if (has_prefix(file, prefix)) return tensors_under(file, prefix);
  }
  return file;
}

std::vector<std::int64_t> level_widths(const TensorTable& tensors, const std::string& list) {
  std::vector<std::int64_t> widths(std::clamp<std::int64_t>(count_numbered(tensors, list), 1, 8));
  for (std::size_t index = 0; index < widths.size(); ++index) {
    widths[index] = side_of(tensors, concat(list, index, ".resnets.0.conv1.weight"), 0);
  }
  return widths;
}

std::vector<double> running_statistic(const TensorTable& tensors, const std::string& name,
                                      std::int64_t channels) {
  if (side_of(tensors, name, 0) != channels || tensors.at(name).shape.size() != 1) {
    throw InputError("the tensor ", name, " does not have ", channels, " values. Download the VAE again.");
  }
  return tensors.at(name).values();
}

KnownKeys vae_keys(const VaeConfig& vae) {
  if (vae.is_wan()) {
    return {
        "base_dim decoder_base_dim z_dim dim_mult num_res_blocks temperal_downsample latents_mean "
        "latents_std in_channels input_channels out_channels is_residual",
        "dropout scale_factor_temporal scale_factor_spatial",
        {{"attn_scales", nlohmann::json::array()}, {"patch_size", 1}}};
  }
  const bool shifted = vae.kind == VaeKind::kl_shifted;
  KnownKeys keys = {
      "in_channels out_channels latent_channels block_out_channels layers_per_block down_block_types "
      "up_block_types norm_num_groups",
      concat("sample_size force_upcast", average_keys),
      {{"act_fn", "silu"},
       {"latents_mean", nullptr},
       {"latents_std", nullptr},
       {"mid_block_add_attention", true},
       {"use_post_quant_conv", !shifted},
       {"use_quant_conv", !shifted}}};
  if (vae.kind == VaeKind::kl_patched) {
    keys.used += " decoder_block_out_channels";
    keys.harmless += " batch_norm_momentum";
    keys.fixed.update({{"batch_norm_eps", batch_norm_epsilon}, {"patch_size", 2}});
  } else {
    keys.used += " scaling_factor shift_factor";
    if (!shifted) keys.fixed["shift_factor"] = 0;
  }
  return keys;
}

StoredComponent<VaeConfig> open_vae_folder(const fs::path& folder, double kl_scale) {
  const nlohmann::json stated = read_json(folder / "config.json");
  const TensorTable tensors = read_weights(folder, ComponentKind::vae);
  return blaming(folder, [&] {
    if (stated.value("_class_name", nlohmann::json()) == "AutoencoderKLWan") {
      throw InputError("is Wan's video VAE. Use the image model's own.");
    }
    StoredComponent<VaeConfig> vae{folder, canonical_vae(tensors)};
    VaeConfig& config = vae.config = vae_config_of(vae.tensors, kl_scale);
    vae.warnings = review_config(folder / "config.json", stated, vae_keys(config));
    if (config.is_wan()) {
      config.latent_means = stated.value("latents_mean", config.latent_means);
      config.latent_deviations = stated.value("latents_std", config.latent_deviations);
      return vae;
    }
    config.groups = stated.value("norm_num_groups", config.groups);
    if (config.kind == VaeKind::kl_patched) return vae;
    config.latent_scale = stated.value("scaling_factor", config.latent_scale);
    for (double& shift : config.latent_means) shift = stated.value("shift_factor", shift);
    return vae;
  });
}

StoredComponent<VaeConfig> open_vae_file(const fs::path& path, double kl_scale,
                                         const TensorFile* already_read) {
  const TensorFile file = already_read != nullptr ? *already_read : read_tensor_file(path);
  return blaming(path, [&] {
    if (const FileIdentity identity = identify(file);
        !vae_kind(file.tensors) && identity.kind != FileKind::vae) {
      throw InputError("is ", identity.description, ", not a VAE. Correct model.vae.");
    }
    StoredComponent<VaeConfig> vae{path, canonical_vae(vae_part(with_scales(file)))};
    vae.config = vae_config_of(vae.tensors, kl_scale);
    if (is_lookalike(path, vae.config.kind)) {
      throw InputError("is the VAE of ", vae.config.is_wan() ? "Wan" : "SD3", ", to judge by its name. ",
                       "Use the model's own VAE, or rename this file if it is that.");
    }
    if (const auto entry = file.metadata.find("halftune.config"); entry != file.metadata.end()) {
      const nlohmann::json stated = parse_bounded_json(entry->second).value("vae", nlohmann::json::object());
      vae.config.groups = stated.value("groups", vae.config.groups);
      vae.config.latent_scale = stated.value("latent_scale", vae.config.latent_scale);
      vae.warnings = unknown_key_warnings(path, unknown_keys(stated, "groups latent_scale"));
    }
    return vae;
  });
}

void require_usable(const VaeConfig& config) {
  const auto fits = [&](const std::vector<double>& values, double floor) {
    const auto is_sound = [&](double value) { return std::isfinite(value) && value > floor; };
    return values.empty() ||
           (std::ssize(values) == config.latent_channels && std::ranges::all_of(values, is_sound));
  };
  if (!(config.latent_scale > 0)) throw InputError("the VAE's latent scale must be above 0.");
  if (!fits(config.latent_means, -HUGE_VAL) || !fits(config.latent_deviations, 0)) {
    throw InputError("the means or deviations of the VAE's latents are damaged. Download it again.");
  }
  // One of VaeKind::kl may yet take the groups of the VAE that it replaces.
  if (config.is_wan() || config.kind == VaeKind::kl) return;
  for (const auto* widths : {&config.channels, &config.decoder_channels}) {
    for (const std::int64_t channels : *widths) {
      if (config.groups > 0 && channels % config.groups == 0) continue;
      throw InputError("its ", channels, " channels cannot be split into ", config.groups,
                       " groups. A VAE of non-standard size must state these in its configuration.");
    }
  }
}

}  // namespace

std::optional<VaeKind> vae_kind(const TensorTable& file) {
  const TensorTable tensors = vae_part(file);
  const auto side = [&](const char* diffusers, const char* wan, std::size_t axis) {
    const auto found = tensors.find(tensors.contains(diffusers) ? diffusers : wan);
    return found != tensors.end() && found->second.shape.size() >= 4 ? found->second.shape[axis] : 0;
  };
  const std::int64_t latents = side("decoder.conv_in.weight", "decoder.conv1.weight", 1);
  if (side("decoder.norm_out.gamma", "decoder.head.0.gamma", 0) > 0) {
    const std::int64_t colours = side("decoder.conv_out.weight", "decoder.head.2.weight", 0);
    if (latents == 16 && colours == 3) return VaeKind::wan;
    return latents == 64 && colours == 4 ? std::optional(VaeKind::wan_rgba) : std::nullopt;
  }
  if (latents == 4) return VaeKind::kl;
  if (latents == 16 && !has_prefix(tensors, "post_quant_conv.")) return VaeKind::kl_shifted;
  return latents == 32 && has_prefix(tensors, "bn.") ? std::optional(VaeKind::kl_patched) : std::nullopt;
}

bool is_lookalike(const fs::path& path, VaeKind kind) {
  const auto is_named = [name = ascii_lower(path.stem().string())](const char* word) {
    return std::regex_search(name, std::regex(concat("(^|[^a-z])", word, "(vae)?([^a-z]|$)")));
  };
  return kind == VaeKind::wan ? is_named("wan(video|x)?") : kind == VaeKind::kl_shifted && is_named("sd_?3");
}

VaeConfig vae_config_of(const TensorTable& tensors, double kl_scale) {
  const std::int64_t latents = side_of(tensors, "decoder.conv_in.weight", 1);
  const std::optional<VaeKind> kind = vae_kind(tensors);
  if (!kind) {
    throw InputError("this VAE, with ", latents,
                     " latent channels, is of an unsupported kind. Use the model's own VAE.");
  }
  VaeConfig config = standard_vae(*kind);
  if (kind == VaeKind::kl) {
    config.latent_scale = kl_scale;
  } else {
    config.decoder_channels = level_widths(tensors, "decoder.up_blocks.");
    std::ranges::reverse(config.decoder_channels);
  }
  if (kind == VaeKind::wan) {
    // The encoder has one list, in which a resampler follows each level's resnets.
    config.resnets = count_numbered(tensors, "decoder.up_blocks.0.resnets.") - 1;
    config.channels.clear();
    while (config.channels.size() < config.decoder_channels.size()) {
      const std::int64_t first = std::ssize(config.channels) * (config.resnets + 1);
      config.channels.push_back(side_of(tensors, concat("encoder.down_blocks.", first, ".conv1.weight"), 0));
    }
    return config;
  }
  config.channels = level_widths(tensors, "encoder.down_blocks.");
  config.resnets = count_numbered(tensors, "encoder.down_blocks.0.resnets.");
  if (kind != VaeKind::kl && config.decoder_channels.size() != config.channels.size()) {
    throw InputError("the VAE's decoder does not fit its encoder. Download the complete file.");
  }
  if (kind == VaeKind::kl_patched) {
    config.latent_means = running_statistic(tensors, "bn.running_mean", config.latent_channels);
    config.latent_deviations = running_statistic(tensors, "bn.running_var", config.latent_channels);
    for (double& value : config.latent_deviations) value = std::sqrt(value + batch_norm_epsilon);
  }
  if (kind == VaeKind::wan_rgba) {
    std::vector<bool> halves;
    while (halves.size() + 1 < config.channels.size()) {
      halves.push_back(
          has_prefix(tensors, concat("encoder.down_blocks.", halves.size(), ".downsampler.time_conv.")));
    }
    // No image needs these tensors, so a file may have been stripped of them.
    const bool stripped = std::ranges::count(halves, true) == 0 && halves.size() == config.halves_time.size();
    if (!stripped) config.halves_time = halves;
  }
  return config;
}

StoredComponent<VaeConfig> open_vae(const fs::path& path, double kl_scale, const TensorFile* already_read) {
  const fs::path place = fs::is_directory(path / "vae") ? path / "vae" : path;
  StoredComponent<VaeConfig> vae = fs::is_directory(place) ? open_vae_folder(place, kl_scale)
                                                           : open_vae_file(place, kl_scale, already_read);
  blaming(place, [&] { require_usable(vae.config); });
  // The statistics are in the configuration by now, and the other tensors act between frames.
  std::erase_if(vae.tensors, [&](const auto& entry) {
    return vae.config.is_wan() ? entry.first.find(".time_conv.") != std::string::npos
                               : vae.config.kind == VaeKind::kl_patched && entry.first.starts_with("bn.");
  });
  return vae;
}

}  // namespace halftune
