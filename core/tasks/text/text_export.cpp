#include "tasks/text/text_export.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <cmath>
#include <set>

#include "base/text_encoding.h"
#include "export/writing.h"
#include "formats/public_names.h"
#include "tasks/text/gguf_adapter.h"

namespace halftune {
namespace {

std::string layer_kind(const std::string& path) { return path.substr(path.rfind('.') + 1); }

std::int64_t recipe_number(const ExportRecipe& recipe, const char* key) {
  return std::stoll(recipe.metadata.at(key));
}

// A kind of layer that every block adapts goes by its short name, which is all that some servers understand.
std::set<std::string> peft_targets(const AdapterModules& modules, std::int64_t blocks) {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [path, module] : modules) ++counts[layer_kind(path)];
  std::set<std::string> targets;
  for (const auto& [path, module] : modules) {
    targets.insert(counts[layer_kind(path)] == blocks ? layer_kind(path) : path);
  }
  return targets;
}

// Few fields, since old versions of PEFT fail on those that they do not know.
nlohmann::json peft_config(const AdapterModules& modules, const ExportRecipe& recipe) {
  const auto number = [](double alpha) {
    return alpha == std::floor(alpha) ? nlohmann::json(std::llround(alpha)) : nlohmann::json(alpha);
  };
  const auto [rank, alpha] = usual_module(modules);
  nlohmann::json config = kind_of(modules).options(modules, ExportFormat::peft);
  config[config["peft_type"] == "LORA" ? "lora_alpha" : "alpha"] = number(alpha);
  config.update(
      {{"task_type", "CAUSAL_LM"},
       {"base_model_name_or_path", public_name(transformers_folder(recipe.metadata.at("base_model")))},
       {"inference_mode", true},
       {"r", rank},
       {"target_modules", peft_targets(modules, recipe_number(recipe, "blocks"))}});
  for (const auto& [path, module] : modules) {
    if (module.rank() != rank) config["rank_pattern"][path] = module.rank();
    if (module.alpha != alpha) config["alpha_pattern"][path] = number(module.alpha);
  }
  return config;
}

void export_peft(const AdapterModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                 std::int64_t step, const fs::path& path) {
  NamedTensors tensors;
  for (const auto& [name, module] : modules) {
    const ModuleExport how{
        .format = ExportFormat::peft, .dtype = dtype_of(output.dtype), .is_table = name == embeddings_module};
    for (const auto& [ending, tensor] : module.kind->written(module, how))
      tensors[concat(peft_prefix, name, ending)] = tensor;
  }
  tensors = on_host(tensors);
  require_finite(tensors, path);
  const TensorTable table = stored_view_of(tensors);
  const Metadata metadata = {{"format", "pt"},
                             {"modelspec.title", output.name},
                             {"halftune.step", concat(step)},
                             {examples_key, recipe.metadata.at("examples")}};
  PeftFiles files{.write_weights =
                      [&](const fs::path& file) {
                        write_safetensors(file, {table, metadata});
                        verify_written(file, table);
                      },
                  .config = peft_config(modules, recipe).dump(2) + "\n"};
  if (recipe.metadata.contains(template_key)) files.chat_template = recipe.metadata.at(template_key);
  write_peft_folder(path, files);
}

// People keep such a folder in git, so its hidden files stay.
FolderPlan peft_folder_plan(const PeftFiles& files) {
  FolderPlan plan{.texts = {{peft_config_name, files.config}},
                  .writers = {{peft_weights_name, files.write_weights}, {chat_template_name, nullptr}},
                  .spares_hidden_files = true};
  if (files.chat_template) plan.texts[chat_template_name] = *files.chat_template;
  return plan;
}

}  // namespace

void require_free_for_peft(const fs::path& folder) { require_replaceable(folder, peft_folder_plan({})); }

void write_peft_folder(const fs::path& path, const PeftFiles& files) {
  write_export_folder(path, peft_folder_plan(files));
  // That of an earlier export to this folder.
  if (!files.chat_template) fs::remove(path / chat_template_name);
}

ExportRecipe text_recipe(const TextModel& model, const Adapter& adapter, bool trains_on_chats) {
  const LanguageConfig& config = model.stored.config;
  ExportRecipe recipe{.metadata = {{"family", model.family.name},
                                   {"base_model", printable_text(model.name.string())},
                                   {"blocks", concat(config.blocks.size())},
                                   {"examples", trains_on_chats ? "chat" : "plain"}}};
  recipe.metadata.merge(gguf_recipe(model));
  if (config.tied_embeddings) recipe.metadata["tied"] = "true";
  // The adapter is of use only in the template that it learned.
  if (const auto source = model.other_template()) recipe.metadata[template_key] = *source;
  for (const auto& [path, module] : adapter.modules()) recipe.alphas[path] = module.alpha;
  return recipe;
}

void require_exportable(const AdapterModules& modules, ExportFormat format, bool tied) {
  // A continued adapter and its new layers may not fit in one configuration.
  kind_of(modules).options(modules, ExportFormat::peft);
  if (format == ExportFormat::gguf) require_gguf_holds(modules);
  if (format == ExportFormat::gguf && tied &&
      (modules.contains(embeddings_module) || modules.contains(head_module))) {
    throw InputError(
        "output.format: gguf cannot hold an adapter of embed_tokens or lm_head where the two are one ",
        "tensor, as in this model. Use peft, whose result halftune merge can add to the model.");
  }
}

void export_text_lora(const AdapterModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                      std::int64_t step, const fs::path& path) {
  const c10::NoGradGuard no_grad;
  require_exportable(modules, output.format_for(Medium::text, TaskKind::lora),
                     recipe.metadata.contains("tied"));
  if (output.format == ExportFormat::gguf) return export_gguf_adapter(modules, recipe, output, path);
  export_peft(modules, recipe, output, step, path);
}

}  // namespace halftune
