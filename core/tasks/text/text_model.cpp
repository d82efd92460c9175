#include "tasks/text/text_model.h"

#include "formats/model_layouts.h"
#include "hub/hub_models.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

fs::path local_model_path(const ModelSettings& settings) { return with_local_paths({settings.path}).path; }

PrecisionPlan uniform_plan(const LanguageConfig& config, Precision precision) {
  std::vector<std::string> components = {"model"};
  if (!config.tied_embeddings) components.emplace_back("lm_head");
  return PrecisionPlan::uniform(components, precision, "precision.base");
}

}  // namespace

bool names_language_model(const ModelSettings& settings) {
  return is_transformers_model(local_model_path(settings));
}

TextModel::TextModel(const ModelSettings& settings)
    : name(settings.path),
      chosen_template(settings.chat_template),
      stored(open_language_model(local_model_path(settings))),
      tokenizer(stored.folder),
      shapes(load(uniform_plan(stored.config, Precision::fp32), at::kMeta).tensors()) {}

Llama TextModel::load(const PrecisionPlan& precision, at::Device device) const {
  const auto weights = [&](const std::string& component) {
    const auto fetch = [component, whole = fetch_stored(stored.folder, stored.tensors)](
                           const std::string& tensor, const Shape& shape, at::TensorOptions options) {
      return whole(concat(component, ".", tensor), shape, options);
    };
    return Weights(component, fetch, precision, device);
  };
  return {weights("model"), weights("lm_head"), stored.config};
}

PrecisionPlan TextModel::plan_precision(const PrecisionSettings& settings) const {
  return with_overrides(uniform_plan(stored.config, settings.base), settings, shapes,
                        "Use a path such as model.embed_tokens, model.layers.2 or model.layers.2.mlp.");
}

std::vector<std::string> TextModel::adaptable_modules() const {
  std::vector<std::string> modules;
  for (const auto& [path, tensor] : shapes) {
    if (path.ends_with("_proj.weight")) modules.push_back(path.substr(0, path.rfind('.')));
  }
  return modules;
}

Adapter TextModel::adapter_from(const PeftAdapter& stored_adapter, at::Device device) const {
  Adapter adapter(device);
  try {
    for (const auto& [path, module] : stored_adapter.modules) {
      if (!path.ends_with("_proj") || !shapes.contains(path + ".weight")) {
        throw InputError("adapts ", path, ", which is not a linear layer in this model's blocks.");
      }
      adapter.import(path, shapes.at(path + ".weight").sizes(),
                     {view_of(module.down), view_of(module.up), module.alpha});
    }
  } catch (const InputError& error) {
    const std::string& base = stored_adapter.base_model;
    throw InputError(stored_adapter.folder.string(), ": ", error.what(),
                     base.empty() ? "" : concat(" It was made for ", base, "."));
  }
  return adapter;
}

std::optional<ChatFormat> TextModel::chat_format(const fs::path& adapter_folder) const {
  if (!adapter_folder.empty()) {
    if (auto format = ChatFormat::of_model(adapter_folder, tokenizer, chosen_template)) return format;
  }
  return ChatFormat::of_model(stored.folder, tokenizer, chosen_template);
}

ModelSummary TextModel::summary() const {
  ModelSummary summary{.family = stored.config.family,
                       .parameters = stored.parameters(),
                       .context_length = stored.config.context_length};
  try {
    if (const auto format = chat_format()) summary.chat_template = format->kind();
  } catch (const InputError&) {
    // Only a conversation needs the template, and is refused in its turn.
    summary.chat_template.reset();
  }
  return summary;
}

std::vector<std::string> TextModel::warnings() const {
  std::vector<std::string> unused;
  for (const auto& [path, tensor] : stored.tensors) {
    if (!shapes.contains(path)) unused.push_back(path);
  }
  if (unused.empty()) return {};
  return {concat(name.string(), ": these tensors are unused: ", first_few(unused), ".")};
}

}  // namespace halftune
