#include "tasks/text/merge.h"

#include <c10/core/GradMode.h>

#include "tasks/model_kind.h"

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

}  // namespace

void merge_text_model(const MergeRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  require_new_result(request.out, /*folder=*/true);
  if (!request.model.vae.empty()) channel.warn("--vae has no effect on this model.");
  if (!request.model.text_encoder.empty()) channel.warn("--text-encoder has no effect on this model.");
  if (request.model.variant) channel.warn("--variant has no effect on this model.");
  if (request.model.prediction) channel.warn("--prediction has no effect on this model.");
  const TextModel model(request.model, adapters_template(request));
  for (const std::string& warning : model.warnings()) channel.warn(warning);
  Merge merge({&model.stored.tensors}, channel);
  for (const MergedAdapter& adapter : request.adapters) {
    TextModel::Changes changes = model.changes_from(read_peft_folder(adapter.path), at::kCPU);
    merge.add(std::move(changes.lora), adapter.strength, std::move(changes.replacements));
  }
  write_merged_folder(request, model, merge);
}

}  // namespace halftune
