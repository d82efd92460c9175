#include <c10/core/GradMode.h>

#include "adapters/adapter_file.h"
#include "base/hub_id.h"
#include "export/merging.h"
#include "formats/public_names.h"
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

}  // namespace

void merge_image_model(const MergeRequest& request, Channel& channel) {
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
  Merge merge(tables_of(model), channel);
  for (const MergedAdapter& adapter : request.adapters) {
    channel.throw_if_stopping();
    merge.add(load_adapter(adapter.path, model, at::kCPU), adapter.strength);
    if (fs::is_regular_file(adapter.path) && bundles_embeddings(adapter.path)) {
      channel.warn(concat(adapter.path.string(), ": its bundled embeddings are not merged."));
    }
  }

  const auto dtype = request.dtype ? request.dtype : merge.dtype_that_keeps_update(plan_model(model, {}));
  const PlannedTensors tensors = merge.applied_to(plan_model(model, dtype));
  const ExportFormat format = one_file ? ExportFormat::single_file : ExportFormat::diffusers;
  require_disk_room(request.out, model.written_bytes(tensors, format));
  model.write(request.out, tensors, {format, merge_metadata(request, one_file), merge_remedy});
  merge.warn_of_rounding();
}

}  // namespace halftune
