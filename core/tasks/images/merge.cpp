#include <c10/core/GradMode.h>

#include "adapters/adapter_file.h"
#include "base/hub_id.h"
#include "export/merging.h"
#include "formats/public_names.h"
#include "project/consistency.h"
#include "tasks/images/methods.h"
#include "tasks/model_kind.h"

namespace halftune {
namespace {

Metadata merge_metadata(const MergeRequest& request, bool one_file) {
  std::vector<std::string> parts = {public_name(request.model.path)};
  for (const MergedAdapter& adapter : request.adapters) {
    parts.push_back(concat(own_name(adapter.path), ":", adapter.strength));
  }
  return {{"modelspec.title", one_file ? request.out.stem().string() : own_name(request.out)},
          {"modelspec.date", utc_date()},
          {"modelspec.merged_from", join(parts, ", ")}};
}

Adapter adapter_to_merge(const fs::path& path, const StoredImageModel& model, ExportFormat format) {
  Adapter adapter = load_adapter(path, model, at::kCPU);
  for (const ModelComponent& component : model.components) {
    if (model.writes(component, format) || !adapter.adapts(component.name)) continue;
    throw InputError(path.string(), ": also changes the ", component.name,
                     ", which a merge of this model leaves ", "as it is. Use a LoRA of the ",
                     model.family().network, " alone.");
  }
  return adapter;
}

}  // namespace

fs::path merge_image_model(const MergeRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  const std::string extension = ascii_lower(request.out.extension().string());
  const bool one_file = extension == ".safetensors";
  require_new_result(request.out, !one_file);
  if (!one_file && (has_weights_extension(request.out.filename().string()) || extension == ".gguf")) {
    throw InputError("--out: ", request.out.string(), " must end in .safetensors, or else name a folder.");
  }
  if (request.model.chat_template) channel.warn("--chat-template has no effect on this model.");

  const std::unique_ptr<StoredImageModel> opened = open_image_model(request.model);
  const StoredImageModel& model = *opened;
  for (const std::string& warning : model.warnings) channel.warn(warning);
  for (const std::string& warning : idle_flag_warnings({.model = request.model}, model.family()))
    channel.warn(warning);
  const ExportFormat format = one_file ? ExportFormat::single_file : ExportFormat::diffusers;
  if (!one_file) model.require_free_folder(request.out);
  Merge merge(tables_of(model), channel);
  for (const MergedAdapter& adapter : request.adapters) {
    channel.throw_if_stopping();
    merge.add(adapter_to_merge(adapter.path, model, format), adapter.strength);
    if (fs::is_regular_file(adapter.path) && bundles_embeddings(adapter.path)) {
      channel.warn(concat(adapter.path.string(), ": its bundled embeddings are not merged."));
    }
  }

  const auto dtype =
      request.dtype ? request.dtype : merge.dtype_that_keeps_update(plan_written(model, format, {}));
  const PlannedTensors tensors = merge.applied_to(plan_written(model, format, dtype));
  require_disk_room(request.out, model.written_bytes(tensors, format));
  model.write(request.out, tensors, {format, merge_metadata(request, one_file), merge_remedy});
  merge.warn_of_rounding();
  return {};
}

}  // namespace halftune
