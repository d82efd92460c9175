#include "tasks/text/text_export.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <cmath>
#include <set>

#include "base/text_encoding.h"
#include "export/writing.h"
#include "formats/decoder_names.h"
#include "formats/public_names.h"
#include "tasks/text/gguf_adapter.h"
#include "tasks/text/trained_system.h"

namespace halftune {
namespace {

std::string layer_kind(const std::string& path) { return path.substr(path.rfind('.') + 1); }

// In a recipe's metadata: how many layers of a kind the model has, where that is not one in each block.
std::string layer_count_key(const std::string& kind) { return "layers." + kind; }

// In the class that the model's configuration names.
std::string peft_path(const std::string& path, const ExportRecipe& recipe) {
  const bool is_wrapped = recipe.metadata.contains("multimodal") && path != head_module;
  return is_wrapped ? multimodal_decoder_name + path.substr(path.find('.')) : path;
}

// A kind of layer that is adapted throughout goes by its short name, which is all that some servers
// understand. A vision tower has the same short names, so a multimodal model gets a regular expression. It
// matches nothing in a text-only class, where PEFT would otherwise load no weights and carry on.
nlohmann::json peft_targets(const AdapterModules& modules, const ExportRecipe& recipe) {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [path, module] : modules) ++counts[layer_kind(path)];
  const bool multimodal = recipe.metadata.contains("multimodal");
  std::set<std::string> targets;
  for (const auto& [path, module] : modules) {
    const std::string kind = layer_kind(path);
    const auto own = recipe.metadata.find(layer_count_key(kind));
    const bool throughout =
        path.starts_with("model.layers.") &&
        concat(counts[kind]) == (own == recipe.metadata.end() ? recipe.metadata.at("blocks") : own->second);
    if (!multimodal) {
      targets.insert(throughout ? kind : path);
      continue;
    }
    std::vector<std::string> parts = split(path, '.');
    if (throughout) parts[2] = R"(\d+)";
    targets.insert(replace_all(peft_path(join(parts, "."), recipe), ".", R"(\.)"));
  }
  return multimodal ? nlohmann::json(join(targets, "|")) : nlohmann::json(targets);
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
       {"target_modules", peft_targets(modules, recipe)}});
  for (const auto& [path, module] : modules) {
    if (module.rank() != rank) config["rank_pattern"][peft_path(path, recipe)] = module.rank();
    if (module.alpha != alpha) config["alpha_pattern"][peft_path(path, recipe)] = number(module.alpha);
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
      tensors[concat(peft_prefix, peft_path(name, recipe), ending)] = tensor;
  }
  tensors = on_host(tensors);
  require_finite(tensors, path);
  const TensorTable table = stored_view_of(tensors);
  Metadata metadata = chat_metadata(recipe);
  metadata.insert({{"format", "pt"}, {"modelspec.title", output.name}, {"halftune.step", concat(step)}});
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

Metadata chat_metadata(const ExportRecipe& recipe) {
  Metadata metadata = {{examples_key, recipe.metadata.at("examples")}};
  if (recipe.metadata.contains(thinking_key)) metadata[thinking_key] = recipe.metadata.at(thinking_key);
  if (recipe.metadata.contains(system_key))
    metadata[system_hash_key] = system_hash(recipe.metadata.at(system_key));
  return metadata;
}

ExportRecipe text_recipe(const TextModel& model, const Adapter& adapter, bool trains_on_chats) {
  const LanguageConfig& config = model.stored.config;
  ExportRecipe recipe{.metadata = {{"family", model.family.name},
                                   {"base_model", printable_text(model.name.string())},
                                   {"blocks", concat(config.blocks.size())},
                                   {"examples", trains_on_chats ? "chat" : "plain"}}};
  recipe.metadata.merge(gguf_recipe(model));
  if (config.tied_embeddings) recipe.metadata["tied"] = "true";
  if (model.stored.multimodal) recipe.metadata["multimodal"] = "true";
  std::map<std::string, std::size_t> counts;
  for (const std::string& path : model.adaptable_modules()) ++counts[layer_kind(path)];
  for (const auto& [kind, count] : counts) {
    if (count != config.blocks.size()) recipe.metadata[layer_count_key(kind)] = concat(count);
  }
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
