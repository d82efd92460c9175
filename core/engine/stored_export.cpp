#include <algorithm>
#include <set>

#include "adapters/adapter_file.h"
#include "base/bounded_json.h"
#include "engine/step_export.h"
#include "export/writing.h"
#include "formats/byte_reader.h"
#include "formats/gguf.h"
#include "formats/model_layout.h"
#include "formats/public_names.h"
#include "formats/tensor_file.h"
#include "run/output_folder.h"
#include "tasks/images/model_loader.h"
#include "tasks/model_kind.h"
#include "tasks/text/text_export.h"

namespace halftune {
namespace {

[[noreturn]] void refuse_altered_export(const fs::path& path) {
  throw InputError(path.string(),
                   ": is not as it was exported, and its checkpoint is gone. Choose another step.");
}

Precision only_precision(const fs::path& path, const std::set<std::string>& dtypes) {
  const std::map<std::string, Precision> known = {
      {"F16", Precision::fp16}, {"BF16", Precision::bf16}, {"F32", Precision::fp32}};
  if (dtypes.size() != 1 || !known.contains(*dtypes.begin())) refuse_altered_export(path);
  return known.at(*dtypes.begin());
}

StoredExport export_of(const fs::path& path, TaskKind task, ExportFormat format, const TensorTable& trained) {
  std::set<std::string> dtypes;
  for (const auto& [name, tensor] : trained) {
    if (task != TaskKind::lora || !is_exact_key(name)) dtypes.insert(tensor.dtype);
  }
  return {path, task, format, only_precision(path, dtypes)};
}

StoredExport open_export_folder(const fs::path& path) {
  if (fs::exists(path / peft_config_name)) {
    return export_of(path, TaskKind::lora, ExportFormat::peft,
                     read_safetensors(path / peft_weights_name).tensors);
  }
  if (is_transformers_model(path)) {
    // What no text passes through keeps its own dtype.
    return export_of(path, TaskKind::full, ExportFormat::transformers,
                     {{"norm", TextModel({path}).stored_tensor("model.norm.weight")}});
  }
  if (is_controlnet_folder(path)) {
    return export_of(path, TaskKind::controlnet, ExportFormat::diffusers,
                     read_weights(path, ComponentKind::denoiser));
  }
  return export_of(path, TaskKind::full, ExportFormat::diffusers,
                   *open_image_model({path})->components.front().tensors);
}

StoredExport open_export_file(const fs::path& path) {
  const TensorFile file = read_safetensors(path);
  const FileKind kind = identify(file).kind;
  const FamilySpec* family = find_family({path, file}, Medium::images);
  if (family != nullptr && family->flow) {
    // It holds only the transformer, and so cannot be opened alone.
    const auto dtype =
        parse_choice<Precision>(kind_of(Medium::images).describe({path}).parts.front().storage);
    if (!dtype) refuse_altered_export(path);
    return {path, TaskKind::full, ExportFormat::single_file, *dtype};
  }
  if (family != nullptr) {
    return export_of(path, TaskKind::full, ExportFormat::single_file,
                     *open_image_model({path})->components.front().tensors);
  }
  if (kind == FileKind::embedding)
    return export_of(path, TaskKind::embedding, ExportFormat::single_file, file.tensors);
  const auto in_diffusers_keys = std::ranges::count_if(file.tensors, [](const auto& entry) {
    return entry.first.ends_with(".lora_A.weight") || entry.first.ends_with(".lora_B.weight");
  });
  if (kind != FileKind::lora || (in_diffusers_keys > 0 && in_diffusers_keys < std::ssize(file.tensors))) {
    refuse_altered_export(path);
  }
  return export_of(path, TaskKind::lora,
                   in_diffusers_keys > 0 ? ExportFormat::diffusers : ExportFormat::kohya, file.tensors);
}

std::function<void(const fs::path&)> copier_of(const fs::path& original) {
  return [original](const fs::path& copy) {
    const MappedFile file(original);
    write_atomically(copy, as_text(file.bytes()));
    verify_written(copy, as_text(file.bytes()));
  };
}

}  // namespace

StoredExport open_export(const fs::path& path) {
  if (const auto label = read_export_label(path); label && label->is_blank()) refuse_altered_export(path);
  if (fs::is_directory(path)) return open_export_folder(path);
  if (path.extension() != ".gguf") return open_export_file(path);
  return {path, TaskKind::lora, ExportFormat::gguf, only_precision(path, gguf_dtypes(path))};
}

void copy_export(const StoredExport& stored, const fs::path& out) {
  const fs::path& path = stored.path;
  if (stored.format == ExportFormat::peft) {
    PeftFiles files{copier_of(path / peft_weights_name), read_file(path / peft_config_name)};
    if (fs::exists(path / chat_template_name)) files.chat_template = read_file(path / chat_template_name);
    write_peft_folder(out, files);
  } else if (fs::is_directory(path)) {
    FolderPlan plan;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
      if (entry.is_regular_file())
        plan.writers[entry.path().lexically_relative(path).string()] = copier_of(entry);
    }
    write_export_folder(out, plan);
  } else {
    copier_of(path)(out);
    if (stored.task == TaskKind::full && !detect_family(model_files(path), Medium::images).flow)
      open_image_model({path})->write_companions(out);
  }
}

void remove_private_data(const StoredExport& stored, const fs::path& path, const OutputSettings& output) {
  if (stored.format == ExportFormat::peft) {
    nlohmann::json config = read_json(path / peft_config_name);
    nlohmann::json& base = config["base_model_name_or_path"];
    if (!base.is_string() || !fs::path(base.get<std::string>()).is_absolute()) return;
    base = public_name(transformers_folder(base.get<std::string>()));
    write_atomically(path / peft_config_name, config.dump(2) + "\n");
  } else if (stored.task == TaskKind::lora && stored.format != ExportFormat::gguf) {
    const TensorFile file = read_safetensors(path);
    const Metadata kept = published(file.metadata, output);
    if (kept == file.metadata) return;
    write_safetensors(path, {file.tensors, kept});
    verify_written(path, file.tensors);
  }
}

}  // namespace halftune
