#include "families/registry.h"

#include "base/model_files.h"
#include "formats/language_config_file.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

[[noreturn]] void refuse_unknown_folder(const ModelFiles& files) {
  const fs::path& folder = files.path;
  if (is_controlnet_folder(folder)) refuse_as_model(folder, "a ControlNet");
  if (fs::exists(folder / peft_config_name)) {
    throw InputError(folder.string(),
                     ": is a PEFT adapter, not a model. Name the model that it was made for, ",
                     "and give this folder as the adapter.");
  }
  const nlohmann::json index = files.config(pipeline_index_name);
  if (index.empty()) {
    throw InputError(
        folder.string(), ": is not a diffusers model: it has no model_index.json. Name a ",
        "checkpoint file, the folder that holds model_index.json, or a language model's folder with its ",
        "config.json.");
  }
  const std::string pipeline = index.value("_class_name", nlohmann::json()).dump();
  if (pipeline.find("Flux") != std::string::npos) refuse_as_model(folder, "a FLUX model");
  refuse_as_model(folder, concat("a ", pipeline, " folder of another family, or one that lacks a part"));
}

std::string unknown_architecture(const nlohmann::json& config) {
  if (has_experts(config)) return unsupported_decoder(config);
  const std::string name = architecture_name(config);
  return concat("a model of the type ", config.value("model_type", nlohmann::json("unknown")).dump(),
                name.empty() ? "" : concat(" (", name, ")"));
}

}  // namespace

const std::vector<FamilySpec>& families() {
  static const std::vector<FamilySpec> all = [] {
    std::vector<FamilySpec> specs;
#define HALFTUNE_ADD_SPECS(folder) std::ranges::move(folder::specs(), std::back_inserter(specs));
    HALFTUNE_FAMILY_FOLDERS(HALFTUNE_ADD_SPECS)
    // These tasks ask nothing more of a language model.
    for (FamilySpec& family : specs) {
      if (family.medium == Medium::text)
        family.tasks.insert(family.tasks.end(), {TaskKind::full, TaskKind::dpo});
    }
    return specs;
  }();
  return all;
}

const FamilySpec& family_named(std::string_view name) {
  const auto found = std::ranges::find(families(), name, &FamilySpec::name);
  if (found != families().end()) return *found;
  throw InputError("The model family \"", name, "\" is unknown. Use a later release of Halftune.");
}

const FamilySpec* find_family(const ModelFiles& files, Medium medium) {
  const auto found = std::ranges::find_if(
      families(), [&](const FamilySpec& family) { return family.medium == medium && family.detect(files); });
  return found == families().end() ? nullptr : &*found;
}

const FamilySpec& detect_family(const ModelFiles& files, Medium medium) {
  if (const FamilySpec* family = find_family(files, medium)) {
    if (const std::string variant = family->unsupported(files); !variant.empty())
      refuse_as_model(files.path, variant, medium);
    return *family;
  }
  if (medium == Medium::text)
    refuse_as_model(files.path, unknown_architecture(files.config("config.json")), medium);
  if (files.file) refuse_as_model(files.path, identify(*files.file).description);
  refuse_unknown_folder(files);
}

std::vector<const FamilySpec*> families_of_lora(const TensorTable& lora) {
  std::string keys;
  for (const auto& [key, tensor] : lora) keys += concat("_", replace_all(key, ".", "_"), "\n");
  const auto is_there = [&](const std::string& mark) { return keys.find(mark) != std::string::npos; };
  std::vector<const FamilySpec*> marked;
  for (const FamilySpec& family : families()) {
    if (std::ranges::any_of(family.lora_marks, is_there)) marked.push_back(&family);
  }
  return marked;
}

std::vector<std::string> component_names() {
  std::vector<std::string> names = {"controlnet"};
  for (const FamilySpec& family : families()) {
    for (const ComponentSpec& component : family.components) {
      if (std::ranges::count(names, component.name) == 0) names.push_back(component.name);
    }
  }
  return names;
}

std::string family_titles(Medium medium) {
  std::vector<std::string> titles;
  for (const FamilySpec& family : families()) {
    if (family.medium == medium) titles.push_back(family.title);
  }
  return concat(join(std::span(titles).first(titles.size() - 1), ", "), " or ", titles.back());
}

void refuse_as_model(const fs::path& path, const std::string& what_it_is, Medium medium) {
  throw InputError(
      path.string(), ": is ", what_it_is,
      medium == Medium::text
          ? concat(". A language model must be a dense, unquantised ", family_titles(medium), ".")
          : concat(". The model must be a complete ", family_titles(medium), " base model."));
}

}  // namespace halftune
