#include "engine/step_export.h"

#include <algorithm>

#include "engine/resuming.h"
#include "formats/peft_folder.h"
#include "project/consistency.h"
#include "tasks/model_kind.h"

namespace halftune {
namespace {

// Naming an input, or a part of one, by mistake must not destroy it.
void refuse_input_as_output(const Settings& settings, const fs::path& out) {
  std::error_code absent;
  if (!fs::exists(out, absent)) return;
  std::vector<fs::path> inputs = {settings.model.path, settings.model.text_encoder, settings.model.vae,
                                  settings.model.training_adapter, settings.adapter.init_from};
  if (const fs::path peft = peft_folder_of(inputs.back()); fs::exists(peft / peft_config_name, absent)) {
    inputs.push_back(peft);
  }
  // The output folder may itself lie inside the model's.
  for (fs::path part = without_last_slash(out);
       part.has_relative_path() && !fs::equivalent(part, settings.output.dir, absent);
       part = part.parent_path()) {
    for (const fs::path& input : inputs) {
      if (fs::equivalent(part, input, absent)) {
        throw InputError(out.string(), ": is one of the project's inputs. Choose another name.");
      }
    }
  }
  // A folder is replaced with all that it holds.
  for (const fs::path& input : inputs) {
    for (fs::path part = fs::canonical(input, absent); part.has_relative_path(); part = part.parent_path()) {
      if (fs::equivalent(part, out, absent)) {
        throw InputError(out.string(), ": holds one of the project's inputs. Choose another name.");
      }
    }
  }
}

void require_fitting_name(const fs::path& out, ExportFormat format, TaskKind task) {
  const std::string extension = ascii_lower(out.extension().string());
  if (!exports_folder(format, task)) {
    if (out.empty() || extension == export_extension(format, task)) return;
    throw InputError("--out: ", out.string(), " must end in ", export_extension(format, task), ".");
  }
  if (extension == ".gguf" || extension == ".safetensors" || fs::is_regular_file(out)) {
    const char* for_one_file = trains_adapter(task) ? "use --format gguf"
                               : format == ExportFormat::transformers
                                   ? "give that folder to halftune merge as its --model"
                               : task == TaskKind::full ? "use --format single_file"
                                                        : "take the weights out of that folder";
    throw InputError("--out: ", out.string(), " must be a folder for the format ", name_of(format),
                     ". For one file, ", for_one_file, ".");
  }
}

bool takes_average(const Checkpoint& checkpoint, const OutputSettings& output) {
  return output.ema && !checkpoint.ema.empty();
}

// An export does not say whether it is the average, but the run's other checkpoints do.
bool run_exports_other_kind(const OutputFolder& output, const Settings& settings) {
  if (settings.train.ema_decay == 0) return false;
  try {
    const auto checkpoint = newest_checkpoint(output, [](const std::string&) {});
    return checkpoint && takes_average(*checkpoint, settings.output) !=
                             takes_average(*checkpoint, record_from(checkpoint->run).settings.output);
  } catch (const InputError&) {
    return false;
  }
}

InputError no_checkpoint_in(const OutputFolder& output) {
  return InputError(output.folder.string(), ": has no checkpoint named \"", output.name, "\". Train first.");
}

fs::path export_without_checkpoint(const ExportRequest& request, const OutputFolder& output,
                                   std::int64_t step) {
  const OutputSettings& wanted = request.project.settings.output;
  const StoredExport stored = open_export(*output.existing_export(step));
  const Medium medium = medium_of(stored.format);
  require_format_for(medium, stored.task, wanted);
  const bool other_kind = run_exports_other_kind(output, request.project.settings);
  if (other_kind || wanted.format_for(medium, stored.task) != stored.format || wanted.dtype != stored.dtype) {
    throw InputError(request.step ? "--step: the" : "The", " checkpoint of step ", step,
                     " was deleted or is damaged, so its ", result_noun(stored.task), " exists only ",
                     other_kind ? "with the output.ema of " : "in the format and dtype of ",
                     stored.path.string(), ". Use that.");
  }
  require_fitting_name(request.out, stored.format, stored.task);
  fs::path path = request.out.empty() ? stored.path : request.out;
  if (!request.out.empty()) copy_export(stored, path);
  remove_private_data(stored, path, wanted);
  return path;
}

// Unset if the step's checkpoint is gone or damaged, but its export is there.
std::optional<Checkpoint> checkpoint_of(const OutputFolder& output, std::int64_t step) {
  const std::vector<std::int64_t> steps = output.checkpoint_steps();
  if (!std::ranges::binary_search(steps, step)) {
    if (output.existing_export(step)) return std::nullopt;
    if (steps.empty()) throw no_checkpoint_in(output);
    throw InputError("--step: there is no checkpoint of step ", step, ". Choose one of ", join(steps, ", "),
                     ".");
  }
  try {
    return read_checkpoint(output.checkpoint(step));
  } catch (const DamagedCheckpoint& error) {
    if (output.existing_export(step)) return std::nullopt;
    throw InputError(error.what(), " Choose another step with --step.");
  }
}

// An export in another form must not replace the one that the run left.
fs::path usual_path(const Checkpoint& checkpoint, const RunRecord& record, const OutputSettings& wanted) {
  const TaskKind task = record.settings.task;
  const OutputSettings& own = record.settings.output;
  OutputFolder output{wanted.dir, wanted.name, wanted.format_for(record.medium, task), task};
  const ExportFormat own_format = own.format_for(record.medium, task);
  if (output.format != own_format &&
      export_extension(output.format, task) == export_extension(own_format, task)) {
    output.variant += "-" + name_of(output.format);
  }
  if (wanted.dtype != own.dtype) output.variant += "-" + name_of(wanted.dtype);
  if (takes_average(checkpoint, wanted) != takes_average(checkpoint, own)) {
    output.variant += wanted.ema ? "-ema" : "-live";
  }
  return output.step_export(checkpoint.progress.step);
}

}  // namespace

fs::path export_step(const ExportRequest& request) {
  const Settings& settings = request.project.settings;
  const OutputSettings& wanted = settings.output;
  refuse_input_as_output(settings, request.out);
  const OutputFolder output{wanted.dir, wanted.name};
  const std::vector<std::int64_t> steps = output.checkpoint_steps();
  if (!request.step && steps.empty()) throw no_checkpoint_in(output);
  const std::int64_t step = request.step ? *request.step : steps.back();
  // An earlier step may stand in for a damaged one only where the file's name will tell which it is.
  const std::optional<Checkpoint> checkpoint = !request.step && request.out.empty()
                                                   ? newest_checkpoint(output, request.warn)
                                                   : checkpoint_of(output, step);
  if (!checkpoint) return export_without_checkpoint(request, output, step);

  const RunRecord record = record_from(checkpoint->run);
  const TaskKind task = record.settings.task;
  require_format_for(record.medium, task, wanted);
  require_fitting_name(request.out, wanted.format_for(record.medium, task), task);
  fs::path path = request.out.empty() ? usual_path(*checkpoint, record, wanted) : request.out;
  const TensorTable& values = takes_average(*checkpoint, wanted) ? checkpoint->ema : checkpoint->trainables;
  kind_of(record.medium)
      .export_saved({record, stored_values(values), checkpoint->progress.step}, settings, path);
  return path;
}

}  // namespace halftune
