#include <algorithm>

#include "base/bounded_json.h"
#include "families/stable_diffusion/files/layouts.h"
#include "families/stable_diffusion/files/names.h"
#include "formats/config_ledger.h"
#include "formats/model_layout.h"
#include "formats/tensor_file.h"

namespace halftune::stable_diffusion {
namespace {

constexpr const char* control_prefix = "control_model.";
constexpr const char* hint_prefix = "controlnet_cond_embedding.";

[[noreturn]] void refuse_as_controlnet(const std::string& what_it_is) {
  throw InputError("is ", what_it_is, ". Use a plain ControlNet for SD 1.x, SD 2.x or SDXL.");
}

// Where its outputs join the UNet.
std::vector<std::pair<std::int64_t, std::size_t>> outline_of(const UNetConfig& config) {
  std::vector<std::pair<std::int64_t, std::size_t>> outline;
  outline.reserve(config.levels.size());
  for (const UNetLevel& level : config.levels) outline.emplace_back(level.channels, level.down_depths.size());
  return outline;
}

[[noreturn]] void refuse_other_family(const TensorTable& tensors, const DiffusionModel& model) {
  const auto version = controlnet_version(tensors);
  throw InputError("is a ControlNet for ",
                   version && version != model.version ? spec_of(*version).title : "a model of another size",
                   ", and does not fit this ", spec_of(model.version).title,
                   " model. Use one made for this model's family.");
}

std::vector<std::int64_t> hint_widths_of(const TensorTable& tensors, const DiffusionModel& model) {
  const TensorTable hint = tensors_under(tensors, hint_prefix);
  const std::string entry = concat(hint_prefix, "conv_in.weight");
  if (const std::int64_t channels = side_of(tensors, entry, 1); channels != 3) {
    refuse_as_controlnet(
        concat("a ControlNet whose control has ", channels, " channels, and so is no image"));
  }
  std::vector<std::int64_t> widths = {side_of(tensors, entry, 0)};
  for (std::int64_t block = 1; block < count_numbered(hint, "blocks."); block += 2) {
    widths.push_back(side_of(tensors, concat(hint_prefix, "blocks.", block, ".weight"), 0));
  }
  if (widths.size() != model.vae.config.channels.size()) refuse_other_family(tensors, model);
  return widths;
}

// The weights cannot tell. These are the signs that A1111 and ComfyUI go by.
bool pools_globally(fs::path file) {
  if (file.stem().string().find("_shuffle") != std::string::npos) return true;
  return fs::is_regular_file(file.replace_extension(".yaml")) &&
         ascii_lower(read_file(file)).find("global_average_pooling: true") != std::string::npos;
}

// A checkpoint holds only the tensors, so the rest must follow from them and the model.
void require_plain_options(const nlohmann::json& options, const ControlNetConfig& config) {
  UNetConfig stated = config.encoder;
  read_unet_options(options, stated);
  if (stated.groups != config.encoder.groups ||
      !std::ranges::equal(stated.levels, config.encoder.levels, {}, &UNetLevel::heads, &UNetLevel::heads)) {
    throw InputError("its heads or groups are not those of the model. Use a ControlNet made for this model.");
  }
}

// Those of the folder, or of the folder whose weights the file is.
nlohmann::json controlnet_options(const fs::path& path) {
  if (fs::is_directory(path)) return read_json(path / "config.json");
  const bool in_folder = path.filename().string().starts_with("diffusion_pytorch_model") &&
                         is_controlnet_folder(path.parent_path());
  return in_folder ? read_json(path.parent_path() / "config.json") : nlohmann::json::object();
}

}  // namespace

ControlNetConfig new_controlnet_config(const DiffusionModel& model) {
  ControlNetConfig config{model.unet.config, {16, 32, 96, 256}};
  config.hint_widths.resize(model.vae.config.channels.size(), config.hint_widths.back());
  return config;
}

TensorTable controlnet_tensors(const TensorTable& file) {
  if (has_prefix(file, hint_prefix)) return file;
  return controlnet_from_ldm(has_prefix(file, control_prefix) ? tensors_under(file, control_prefix) : file);
}

std::optional<Version> controlnet_version(const TensorTable& tensors) {
  if (has_prefix(tensors, "add_embedding.")) return Version::sdxl;
  return version_by_width(unet_encoder_config_of(tensors, Version::sd1).context_width);
}

ControlNetConfig controlnet_config_of(const TensorTable& tensors, const DiffusionModel& model) {
  const UNetConfig& unet = model.unet.config;
  if (has_prefix(tensors, "class_embedding.")) refuse_as_controlnet("a class-conditioned ControlNet");
  if (has_prefix(tensors, "add_embedding.") != (model.version == Version::sdxl)) {
    refuse_other_family(tensors, model);
  }
  UNetConfig encoder = unet_encoder_config_of(tensors, model.version);
  if (encoder.context_width == 0) encoder.context_width = unet.context_width;
  if (encoder.context_width != unet.context_width || encoder.added_width != unet.added_width ||
      outline_of(encoder) != outline_of(unet)) {
    refuse_other_family(tensors, model);
  }
  encoder.groups = unet.groups;
  for (std::size_t level = 0; level < unet.levels.size(); ++level) {
    encoder.levels[level].heads = unet.levels[level].heads;
  }
  return {encoder, hint_widths_of(tensors, model)};
}

StoredComponent<ControlNetConfig> open_controlnet(const fs::path& path, const DiffusionModel& model) {
  const bool folder = fs::is_directory(path);
  if (folder && !is_controlnet_folder(path)) {
    throw InputError(path.string(), ": is not a ControlNet. Name its weights file, or the folder that holds ",
                     "that file and a ControlNet's config.json.");
  }
  const TensorFile file =
      folder ? TensorFile{read_weights(path, ComponentKind::denoiser)} : read_tensor_file(path);
  const nlohmann::json options = controlnet_options(path);
  const bool pooled = options.empty() ? pools_globally(path)
                                      : options.value("global_pool_conditions", nlohmann::json()) == true;
  return blaming(path, [&] {
    // The first ControlNets came inside a whole checkpoint.
    const FileIdentity identity = identify(file);
    if (identity.kind != FileKind::controlnet &&
        (identity.kind != FileKind::checkpoint || !has_prefix(file.tensors, control_prefix))) {
      refuse_as_controlnet(identity.description);
    }
    if (pooled) refuse_as_controlnet("a ControlNet with global pooling, as the shuffle model has");
    StoredComponent<ControlNetConfig> controlnet{path, controlnet_tensors(with_scales(file))};
    controlnet.warnings = review_config(path, options, controlnet_keys());
    controlnet.config = controlnet_config_of(controlnet.tensors, model);
    if (!options.empty()) require_plain_options(options, controlnet.config);
    return controlnet;
  });
}

}  // namespace halftune::stable_diffusion
