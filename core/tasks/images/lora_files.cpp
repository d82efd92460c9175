#include "tasks/images/lora_files.h"

#include <ATen/ATen.h>

#include "adapters/adapter_file.h"
#include "hub/hub_models.h"
#include "project/paths.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

std::string misfit_remedy(const TensorTable& file, const FamilySpec& own) {
  std::vector<std::string> titles;
  for (const FamilySpec* family : families_of_lora(file)) {
    if (family == &own) return "It may be for another size of model. Use a plain LoRA made for this one.";
    titles.push_back(family->title);
  }
  return concat(titles.empty() ? "" : concat("It looks like a LoRA for ", join(titles, " or "), ". "),
                "Use a plain LoRA made for this model's family.");
}

AdapterModules read_modules(const fs::path& path, const StoredImageModel& model, bool shapes_only) {
  AdaptableModel adaptable{.title = model.summary.title};
  NamedTensors shapes = model.shapes;
  for (const auto& [name, tensor] : model.spare) shapes[name] = at::empty(tensor.shape, at::kMeta);
  for (const std::string& module : adaptable_modules(shapes))
    adaptable.shapes[module] = model.layer_shape(module);
  adaptable.names = [&](const std::string& module) { return model.lora_names(module); };
  adaptable.weight = [&](const std::string& module) {
    return weight_values(model.layer_weight(module), shapes_only);
  };
  adaptable.remedy = [&](const TensorTable& file) { return misfit_remedy(file, model.family()); };
  return read_adapter_file(path, adaptable);
}

void require_safe_without_adapter(const StoredImageModel& model) {
  const FamilySpec& family = model.family();
  const bool distilled = model.summary.variant == Variant::distilled;
  if (!distilled && !family.base_wants_training_adapter) return;
  std::vector<std::string> remedies;
  if (!family.training_adapter.empty())
    remedies.push_back(concat("set model.training_adapter = \"", family.training_adapter, "\""));
  if (!family.base_wants_training_adapter) {
    remedies.push_back(concat("train on the base model", family.base_model.empty() ? "" : ", ",
                              family.base_model, ", whose LoRAs work on this one too"));
  }
  throw InputError(
      model.path.string(), ": is ", distilled ? "a distilled " : "a ", model.summary.title,
      " model, whose images get worse when it is trained with no training adapter. To avoid that, ",
      join(remedies, ", or "), ". To train it as it is, set model.training_adapter = \"", no_training_adapter,
      "\".");
}

}  // namespace

Adapter load_adapter(const fs::path& path, const StoredImageModel& model, at::Device device) {
  Adapter adapter(device);
  const AdapterModules modules = read_modules(path, model, device.is_meta());
  blaming(path, [&] {
    for (const auto& [name, module] : modules) adapter.import(name, model.layer_shape(name), module);
  });
  return adapter;
}

void require_only_denoiser(const fs::path& path, const AdapterModules& modules, const StoredImageModel& model,
                           std::string_view key) {
  std::vector<std::string> others;
  for (const auto& [name, module] : modules) {
    if (!is_within(name, model.components.front().name)) others.push_back(name);
  }
  if (others.empty()) return;
  throw InputError(path.string(), ": also changes how text is encoded (", first_few(others), "), which ", key,
                   " cannot do for this model. Use a LoRA of the ", model.family().network, " alone.");
}

FrozenAdapter load_training_adapter(const ModelSettings& settings, const StoredImageModel& model) {
  if (!model.summary.variant) {
    throw InputError(model.path.string(),
                     ": does not say whether it is a base or a distilled model, and the two ",
                     "are trained differently. Set model.variant to \"base\" or \"distilled\".");
  }
  if (settings.training_adapter.empty()) require_safe_without_adapter(model);
  FrozenAdapter adapter;
  if (settings.training_adapter.empty() || settings.training_adapter == no_training_adapter) return adapter;

  const fs::path path = with_local_paths(settings).training_adapter;
  const AdapterModules modules = read_modules(path, model, /*shapes_only=*/true);
  require_only_denoiser(path, modules, model, "model.training_adapter");
  blaming(path, [&] {
    for (const auto& [name, module] : modules) {
      if (module.kind != &lora_kind()) {
        throw InputError("is of the kind ", name_of(module.kind->spec.type),
                         ", and model.training_adapter takes a plain LoRA. Use one of that kind.");
      }
      adapter.import(name, model.layer_shape(name), module);
    }
  });
  return adapter;
}

}  // namespace halftune
