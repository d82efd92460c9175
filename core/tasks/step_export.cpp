#include "tasks/step_export.h"

#include <algorithm>

#include "nn/precision.h"
#include "tasks/diffusion/lora_export.h"
#include "tasks/run_record.h"

namespace halftune {
namespace {

// Naming an input by mistake must not destroy it.
void refuse_input_as_output(const ExportRequest& request) {
  const Settings& settings = request.project.settings;
  for (const fs::path& input : {settings.model.path, settings.model.vae, settings.adapter.init_from}) {
    if (std::error_code absent; fs::equivalent(request.out, input, absent)) {
      throw InputError(request.out.string(), ": is one of the project's inputs. Choose another name.");
    }
  }
}

fs::path copy_export(const fs::path& exported, const ExportRequest& request) {
  const OutputSettings& wanted = request.project.settings.output;
  const TensorFile file = read_safetensors(exported);
  const bool as_wanted = std::ranges::all_of(file.tensors, [&](const auto& entry) {
    return entry.first.starts_with("lora_") == (wanted.format_for(Medium::pictures) == ExportFormat::kohya) &&
           view_of(entry.second).scalar_type() == dtype_of(wanted.dtype);
  });
  if (!as_wanted) {
    throw InputError("--step: the checkpoint of step ", *request.step,
                     " was deleted or is damaged, so its adapter exists only in the ", "format and dtype of ",
                     exported.string(), ". Use that file.");
  }
  if (request.out.empty()) return exported;
  write_safetensors(request.out, file);
  verify_written(request.out, file.tensors);
  return request.out;
}

// Unset if the step's checkpoint is gone or damaged, but its export is there.
std::optional<Checkpoint> chosen_checkpoint(const OutputFolder& output, std::optional<std::int64_t> step) {
  const std::vector<std::int64_t> steps = output.checkpoint_steps();
  try {
    if (steps.empty()) {
      throw InputError(output.folder.string(), ": has no checkpoint named \"", output.name,
                       "\". Train first.");
    }
    // The file's name tells which step it was.
    if (!step) return newest_checkpoint(output, [](const std::string&) {});
    if (!std::ranges::binary_search(steps, *step)) {
      throw InputError("--step: there is no checkpoint of step ", *step, ". Choose one of ",
                       join(steps, ", "), ".");
    }
    return read_checkpoint(output.checkpoint(*step));
  } catch (const InputError&) {
    if (step && fs::exists(output.step_export(*step))) return std::nullopt;
    throw;
  }
}

}  // namespace

fs::path export_step(const ExportRequest& request) {
  refuse_input_as_output(request);
  const OutputSettings& wanted = request.project.settings.output;
  OutputFolder output{wanted.dir, wanted.name};
  const std::optional<Checkpoint> chosen = chosen_checkpoint(output, request.step);
  if (!chosen) return copy_export(output.step_export(*request.step), request);
  const Checkpoint& checkpoint = *chosen;
  const RunRecord record = record_from(checkpoint.run);
  const ExportRecipe recipe = record.task;

  // An export in another form must not replace the one that the run left.
  const ExportFormat format = wanted.format_for(Medium::pictures);
  if (format != record.settings.output.format_for(Medium::pictures)) output.name += "-" + name_of(format);
  if (wanted.dtype != record.settings.output.dtype) output.name += "-" + name_of(wanted.dtype);
  const std::int64_t step = checkpoint.progress.step;
  fs::path path = request.out.empty() ? output.step_export(step) : request.out;
  export_lora(stored_modules(checkpoint.trainables, recipe), recipe, wanted, step, path);
  return path;
}

}  // namespace halftune
