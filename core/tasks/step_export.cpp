#include "tasks/step_export.h"

#include <algorithm>

#include "nn/precision.h"
#include "project/consistency.h"
#include "tasks/diffusion/lora_export.h"
#include "tasks/run_record.h"
#include "tasks/text/text_export.h"

namespace halftune {
namespace {

// Naming an input by mistake must not destroy it.
void refuse_input_as_output(const ExportRequest& request) {
  const Settings& settings = request.project.settings;
  for (const fs::path& input : {settings.model.path, settings.model.vae, settings.adapter.init_from,
                                peft_folder_of(settings.adapter.init_from)}) {
    if (std::error_code absent; fs::equivalent(request.out, input, absent)) {
      throw InputError(request.out.string(), ": is one of the project's inputs. Choose another name.");
    }
  }
}

void require_fitting_name(const fs::path& out, ExportFormat format) {
  const std::string extension = ascii_lower(out.extension().string());
  if (format != ExportFormat::peft) {
    if (out.empty() || extension == export_extension(format, TaskKind::lora)) return;
    throw InputError("--out: ", out.string(), " must end in ", export_extension(format, TaskKind::lora), ".");
  }
  if (extension == ".gguf" || extension == ".safetensors" || fs::is_regular_file(out)) {
    throw InputError("--out: ", out.string(),
                     " must be a folder for the format peft. For one file, use --format gguf.");
  }
}

[[noreturn]] void refuse_other_form(const fs::path& exported, std::int64_t step) {
  throw InputError("--step: the checkpoint of step ", step,
                   " was deleted or is damaged, so its adapter exists only in the ", "format and dtype of ",
                   exported.string(), ". Use that.");
}

bool holds_only(const TensorTable& tensors, Precision dtype) {
  return std::ranges::all_of(
      tensors, [&](const auto& entry) { return view_of(entry.second).scalar_type() == dtype_of(dtype); });
}

fs::path copy_text_export(const fs::path& exported, const ExportRequest& request) {
  const OutputSettings& wanted = request.project.settings.output;
  const bool folder = fs::is_directory(exported);
  if (wanted.format_for(Medium::text, TaskKind::lora) != (folder ? ExportFormat::peft : ExportFormat::gguf) ||
      (folder && !holds_only(read_safetensors(exported / peft_weights_name).tensors, wanted.dtype))) {
    refuse_other_form(exported, *request.step);
  }
  require_fitting_name(request.out, wanted.format_for(Medium::text, TaskKind::lora));
  if (request.out.empty()) return exported;
  const auto copy = [](const fs::path& from, const fs::path& to) {
    const std::string bytes = read_file(from);
    write_atomically(to, bytes);
    verify_written(to, bytes);
  };
  if (folder) {
    require_free_for_peft(request.out);
    write_folder_atomically(request.out, [&](const fs::path& partial) {
      for (const fs::directory_entry& file : fs::directory_iterator(exported)) {
        if (file.is_regular_file()) copy(file, partial / file.path().filename());
      }
    });
  } else {
    copy(exported, request.out);
  }
  return request.out;
}

fs::path copy_export(const fs::path& exported, const ExportRequest& request) {
  if (exported.extension() != ".safetensors") return copy_text_export(exported, request);
  const OutputSettings& wanted = request.project.settings.output;
  require_format_for(Medium::pictures, TaskKind::lora, wanted);
  require_fitting_name(request.out, ExportFormat::kohya);
  const TensorFile file = read_safetensors(exported);
  const bool kohya = wanted.format_for(Medium::pictures, TaskKind::lora) == ExportFormat::kohya;
  if (has_prefix(file.tensors, "lora_") != kohya || !holds_only(file.tensors, wanted.dtype))
    refuse_other_form(exported, *request.step);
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
    if (step && output.existing_export(*step)) return std::nullopt;
    throw;
  }
}

}  // namespace

fs::path export_step(const ExportRequest& request) {
  refuse_input_as_output(request);
  const OutputSettings& wanted = request.project.settings.output;
  OutputFolder output{wanted.dir, wanted.name};
  const std::optional<Checkpoint> chosen = chosen_checkpoint(output, request.step);
  if (!chosen) return copy_export(*output.existing_export(*request.step), request);
  const Checkpoint& checkpoint = *chosen;
  const RunRecord record = record_from(checkpoint.run);
  const ExportRecipe recipe = record.task;

  require_format_for(record.medium, TaskKind::lora, wanted);
  output.format = wanted.format_for(record.medium, TaskKind::lora);
  require_fitting_name(request.out, output.format);

  // An export in another form must not replace the one that the run left.
  const ExportFormat own = record.settings.output.format_for(record.medium, TaskKind::lora);
  if (output.format != own &&
      export_extension(output.format, TaskKind::lora) == export_extension(own, TaskKind::lora))
    output.name += "-" + name_of(output.format);
  if (wanted.dtype != record.settings.output.dtype) output.name += "-" + name_of(wanted.dtype);
  const std::int64_t step = checkpoint.progress.step;
  fs::path path = request.out.empty() ? output.step_export(step) : request.out;
  (record.medium == Medium::text ? export_text_lora : export_lora)(
      stored_modules(checkpoint.trainables, recipe), recipe, wanted, step, path);
  return path;
}

}  // namespace halftune
