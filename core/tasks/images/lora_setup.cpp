#include "tasks/images/lora_setup.h"

#include "adapters/adapter_file.h"
#include "base/error.h"
#include "formats/kohya_names.h"
#include "formats/model_layouts.h"
#include "tasks/module_choice.h"
#include "tasks/new_modules.h"

namespace halftune {
namespace {

// The linear layers and convolutions of the UNet and the text encoders.
std::vector<std::string> adaptable_modules(const ModelInventory& inventory) {
  constexpr std::string_view suffix = ".weight";
  std::vector<std::string> modules;
  for (const auto& [name, tensor] : inventory.tensors) {
    if (tensor.dim() < 2 || is_within(name, "vae") || name.find(".embeddings.") != std::string::npos) {
      continue;
    }
    modules.push_back(name.substr(0, name.size() - suffix.size()));
  }
  return modules;
}

// kohya's sets.
std::vector<std::string> preset_patterns(TargetPreset preset) {
  if (preset == TargetPreset::attention) return {"*.attn[12].*", "*.self_attn.*"};
  std::vector<std::string> patterns = {"*.attentions.*", "*.encoder.layers.*"};
  if (preset == TargetPreset::all) patterns.insert(patterns.end(), {"*.resnets.*", "*samplers.*"});
  return patterns;
}

std::vector<std::string> target_modules(const AdapterSettings& settings, std::vector<std::string> modules) {
  const auto in_text_encoder = [](const std::string& module) { return !is_within(module, "unet"); };
  if (!settings.text_encoder) std::erase_if(modules, in_text_encoder);

  modules = matching_modules(std::move(modules), settings.targets, preset_patterns(settings.targets.preset),
                             "Use the end of a path, such as to_q, or a glob, such as unet.*.attn2.*. Text "
                             "encoder layers need adapter.text_encoder = true.");
  if (settings.text_encoder && std::ranges::none_of(modules, in_text_encoder)) {
    throw InputError("adapter.text_encoder is true, but adapter.targets matches no text encoder layer. ",
                     "Add a pattern such as q_proj, or set it to false.");
  }
  return modules;
}

}  // namespace

Adapter load_adapter(const fs::path& path, const DiffusionModel& model, const ModelInventory& inventory,
                     at::Device device) {
  Adapter adapter(device);
  const KohyaNames names(model.family, model.unet.config);
  const AdapterModules modules =
      read_adapter_file(path, {family_title(model.family), adaptable_modules(inventory),
                               [&](const std::string& module) { return names.aliases(module); }});
  blaming(path, [&] {
    for (const auto& [name, module] : modules)
      adapter.import(name, inventory.tensors.at(name + ".weight").sizes(), module);
  });
  return adapter;
}

Adapter make_adapter(const Settings& settings, const DiffusionModel& model, const ModelInventory& inventory,
                     at::Device device) {
  const AdapterSettings& wanted = settings.adapter;
  Adapter adapter =
      wanted.init_from.empty() ? Adapter(device) : load_adapter(wanted.init_from, model, inventory, device);
  const auto components = components_of(model);
  const auto weight_of = [&](const std::string& module) -> const StoredTensor& {
    const auto own =
        std::ranges::find_if(components, [&](const auto& at) { return is_within(module, at.first); });
    return own->second->at(module.substr(own->first.size() + 1) + ".weight");
  };
  add_new_modules(adapter, target_modules(wanted, adaptable_modules(inventory)), {Medium::images, weight_of},
                  settings);
  return adapter;
}

}  // namespace halftune
