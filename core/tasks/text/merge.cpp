#include "tasks/text/merge.h"

#include <c10/core/GradMode.h>

#include "tasks/model_kind.h"
#include "tasks/text/model_folder.h"
#include "tasks/text/text_export.h"
#include "tasks/text/trained_system.h"

namespace halftune {
namespace {

// The one that the adapters were trained in, if they say.
std::optional<ModelTemplate> adapters_template(const MergeRequest& request) {
  std::optional<ModelTemplate> found;
  for (const MergedAdapter& adapter : request.adapters) {
    auto own = read_model_template(peft_folder_of(adapter.path));
    if (found && own && own->source != found->source && !request.model.chat_template) {
      throw InputError(own->file.string(), ": is another chat template than ", found->file.string(),
                       ", and a model has only one. Choose it with --chat-template.");
    }
    if (!found) found = std::move(own);
  }
  return found;
}

// The metadata of what was trained, by its folder: the adapters, or with none, a model that was tuned whole.
using Trained = std::map<fs::path, Metadata>;

// The one that they were trained with, unless the request has its own. May be empty.
std::string system_of_merge(const MergeRequest& request, const Trained& trained, Channel& channel) {
  if (request.system) return *request.system;
  std::map<std::string, fs::path> adapters;  // by the hash of their system message
  for (const auto& [folder, metadata] : trained) {
    if (metadata.contains(system_hash_key)) adapters[metadata.at(system_hash_key)] = folder;
  }
  if (adapters.empty()) return "";
  const auto& [hash, folder] = *adapters.begin();
  if (adapters.size() > 1) {
    channel.warn(
        "The adapters were trained with different system messages. Give the Modelfile one with --system.");
    return "";
  }
  const std::optional<std::string> found = find_trained_system(folder, hash);
  if (!found) {
    channel.warn(concat(folder.string(),
                        ": was trained with a system message, which only its run's checkpoints ",
                        "hold, and they are not beside it. Give it to the Modelfile with --system."));
  }
  return found.value_or("");
}

void write_merged_folder(const MergeRequest& request, const TextModel& model, Merge& merge) {
  const auto plan = [&](std::optional<Precision> dtype) {
    return plan_language_model(model, dtype, std::bind_front(&Merge::changes, &merge));
  };
  const PlannedTensors tensors =
      merge.applied_to(plan(request.dtype ? request.dtype : merge.dtype_that_keeps_update(plan({}))));
  require_disk_room(request.out, planned_bytes(tensors));
  FolderPlan folder = plan_model_folder(model, tensors, {}, merge_remedy);
  folder.spares_hidden_files = true;
  write_export_folder(request.out, folder);
  merge.warn_of_rounding();
}

}  // namespace

fs::path merge_text_model(const MergeRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  request.writes_gguf() ? require_free_for_gguf(request) : require_new_result(request.out, /*folder=*/true);
  if (!request.model.vae.empty()) channel.warn("--vae has no effect on this model.");
  if (!request.model.text_encoder.empty()) channel.warn("--text-encoder has no effect on this model.");
  if (request.model.variant) channel.warn("--variant has no effect on this model.");
  if (request.model.prediction) channel.warn("--prediction has no effect on this model.");
  const TextModel model(request.model, adapters_template(request));
  for (const std::string& warning : model.warnings()) channel.warn(warning);
  Merge merge({&model.stored.tensors}, channel);
  Trained trained;
  for (const MergedAdapter& adapter : request.adapters) {
    const PeftAdapter stored = read_peft_folder(adapter.path);
    TextModel::Changes changes = model.changes_from(stored, at::kCPU);
    trained[stored.folder] = stored.metadata;
    merge.add(std::move(changes.lora), adapter.strength, std::move(changes.replacements));
  }
  if (trained.empty()) trained[model.stored.folder] = model.metadata();
  for (const auto& [folder, metadata] : trained) {
    // Those programs turn it on wherever a template has the switch.
    if (trained_thinking(metadata) == false && model.has_thinking_switch()) {
      channel.warn(concat(folder.string(), ": was trained with thinking off, so run the model that ",
                          "way: with --think=false in Ollama, or --reasoning off in llama.cpp."));
    }
  }
  if (request.writes_gguf())
    return write_merged_gguf(request, model, merge, system_of_merge(request, trained, channel), channel);
  write_merged_folder(request, model, merge);
  return {};
}

}  // namespace halftune
