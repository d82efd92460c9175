#include <ATen/ATen.h>

#include "base/bounded_json.h"
#include "families/flow/stored.h"
#include "formats/public_names.h"

// Writes the transformer as one native file, or into a copy of the diffusers folder that it came in.
namespace halftune::flow {
namespace {

PlannedTensors as_native_file(const Description& description, const PlannedTensors& tensors) {
  PlannedTensors own = planned_under(tensors, concat(transformer_name, "."));
  for (const auto& [name, tensor] : tensors) {
    if (is_within(name, conditioner_name)) own[name] = tensor;
  }
  PlannedTensors file;
  for (const auto& entry : own) {
    const NativePlace place = native_place(description.names, entry.first);
    if (entry.first != place.slices.front()) continue;
    std::vector<PlannedTensor> slices;
    slices.reserve(place.slices.size());
    for (const std::string& slice : place.slices) slices.push_back(own.at(slice));
    PlannedTensor& tensor = file[description.native_prefix + place.path] =
        slices.size() > 1 ? planned_stack(slices) : entry.second;
    if (place.change == Change::six_rows) tensor.shape = {c10::multiply_integers(tensor.shape)};
    if (place.change == Change::swapped_halves)
      tensor.values = [plain = entry.second] { return plain.values().roll(plain.shape.front() / 2, 0); };
  }
  return file;
}

// What no tensor shows, where it is not as in the real model.
nlohmann::json unusual_settings(const TransformerConfig& config, const TransformerConfig& standard) {
  nlohmann::json stated = nlohmann::json::object();
  const auto state = [&](const char* key, auto TransformerConfig::* field) {
    if (config.*field != standard.*field) stated[key] = config.*field;
  };
  state("axes_dims_rope", &TransformerConfig::rope_axes);
  state("rope_theta", &TransformerConfig::rope_theta);
  state("rope_scale", &TransformerConfig::rope_scales);
  state("eps", &TransformerConfig::epsilon);
  state("text_encoder_select_layers", &TransformerConfig::taps);
  return stated;
}

bool is_transformer_part(const std::string& name) {
  return name == transformer_name || name == conditioner_name;
}

// Those that the folder's indexes list.
std::set<std::string> listed_parts(const fs::path& folder) {
  std::set<std::string> parts;
  for (const char* name : {pipeline_index_name, modular_index_name}) {
    const nlohmann::json index = json_if_present(folder / name);
    for (const auto& [part, entry] : index.items()) {
      if (entry.is_array() && !entry.empty() && entry.front().is_string() && !part.starts_with('_'))
        parts.insert(part);
    }
  }
  return parts;
}

// By their paths in the folder. Its root may also hold the model as single files, which are left behind.
std::vector<std::string> copied_files(const fs::path& folder) {
  const std::set<std::string> parts = listed_parts(folder);
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.ends_with(pipeline_index_name) || name.starts_with("LICENSE")) {
      if (entry.is_regular_file()) names.push_back(name);
    } else if (entry.is_directory() && !is_transformer_part(name) &&
               (parts.empty() || parts.contains(name))) {
      for (const fs::directory_entry& file : fs::recursive_directory_iterator(entry.path())) {
        if (file.is_regular_file()) names.push_back(file.path().lexically_relative(folder).string());
      }
    }
  }
  return names;
}

void copy_into_export(const fs::path& original, const fs::path& copy) {
  std::error_code failure;
  fs::create_directories(copy.parent_path(), failure);
  if (!failure) fs::copy_file(original, copy, failure);
  if (failure)
    throw RunError(copy.string(), ": cannot be written (", failure.message(), "). Check the disk.");
}

}  // namespace

bool Stored::writes(const ModelComponent& component, ExportFormat /*format*/) const {
  return is_transformer_part(component.name);
}

void Stored::write(const fs::path& out, const PlannedTensors& tensors, const ModelWriting& writing) const {
  if (writing.format != ExportFormat::diffusers) {
    Metadata entries = metadata(TaskKind::full);
    entries.insert(writing.metadata.begin(), writing.metadata.end());
    if (const nlohmann::json stated = unusual_settings(transformer_.config, description_.standard);
        !stated.empty())
      entries["halftune.config"] = stated.dump();
    return write_planned(out, as_native_file(description_, tensors), entries, writing.remedy);
  }
  write_export_folder(out, folder_plan(tensors, writing));
}

FolderPlan Stored::folder_plan(const PlannedTensors& tensors, const ModelWriting& writing) const {
  FolderPlan plan;
  for (const std::string& name : copied_files(folder_)) {
    if (name.ends_with(pipeline_index_name) || name.ends_with("config.json")) {
      plan.texts[name] = public_config_text(folder_ / name);
    } else {
      plan.writers[name] = [original = folder_ / name](const fs::path& copy) {
        copy_into_export(original, copy);
      };
    }
  }
  for (const ModelComponent& component : components) {
    if (!writes(component, writing.format)) continue;
    const std::string config = component.name + "/config.json";
    plan.texts[config] = public_config_text(folder_ / config);
    plan.add_component(component.name, ComponentKind::denoiser, tensors, writing.metadata, writing.remedy);
  }
  return plan;
}

std::int64_t Stored::written_bytes(const PlannedTensors& tensors, ExportFormat format) const {
  constexpr std::int64_t headers = std::int64_t{1} << 20;
  std::int64_t bytes = headers + planned_bytes(tensors);
  if (format != ExportFormat::diffusers) return bytes;
  for (const std::string& name : copied_files(folder_))
    bytes += static_cast<std::int64_t>(fs::file_size(folder_ / name));
  return bytes;
}

void Stored::require_free_folder(const fs::path& out) const {
  const auto refuse = [&](const std::string& reason) {
    throw InputError(out.string(), ": cannot be a diffusers folder, since ", reason,
                     ". For one file that holds the transformer, end a merge's name in .safetensors, or set "
                     "a run's output.format to single_file.");
  };
  if (folder_.empty()) refuse(path.string() + " is none");
  for (const ModelComponent& component : components) {
    if (!component.origin.string().starts_with((folder_ / component.name).string()))
      refuse(concat("its ", component.name, " is not that of ", path.string()));
  }
  for (const std::string& part : listed_parts(folder_)) {
    if (!fs::is_directory(folder_ / part)) refuse(concat(folder_.string(), " lacks its ", part));
  }
  require_replaceable(out, folder_plan({}, {.format = ExportFormat::diffusers}));
}

}  // namespace halftune::flow
