#include "base/error.h"
#include "export/writing.h"

namespace halftune {

void FolderPlan::add_component(const std::string& name, ComponentKind kind, const PlannedTensors& tensors,
                               const Metadata& metadata, const std::string& remedy) {
  const char* stem = kind == ComponentKind::text_encoder ? "model" : "diffusion_pytorch_model";
  writers[concat(name, "/", stem, ".safetensors")] =
      [=, own = planned_under(tensors, name + ".")](const fs::path& file) {
        write_planned(file, own, metadata, remedy);
      };
}

void require_replaceable(const fs::path& path, const FolderPlan& plan) {
  std::error_code absent;
  if (fs::exists(path, absent) && !fs::is_directory(path, absent)) {
    throw InputError(path.string(), ": is a file, where a folder is to be written. Choose another name.");
  }
  for (fs::recursive_directory_iterator entry(path, absent), end; entry != end; ++entry) {
    const std::string name = entry->path().lexically_relative(path).string();
    if (plan.spares_hidden_files && name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() && !name.ends_with(".DS_Store") && !plan.texts.contains(name) &&
               !plan.writers.contains(name)) {
      throw InputError(path.string(), ": holds ", name,
                       ", which is no part of an export, and an export needs ",
                       "a folder of its own. Move it, or choose another name.");
    }
  }
}

void write_export_folder(const fs::path& path, const FolderPlan& plan) {
  require_replaceable(path, plan);
  (plan.spares_hidden_files ? write_folder_atomically : replace_folder)(path, [&](const fs::path& folder) {
    for (const auto& [name, text] : plan.texts) {
      write_atomically(folder / name, text);
      verify_written(folder / name, text);
    }
    for (const auto& [name, write] : plan.writers) {
      if (write) write(folder / name);
    }
  });
}

}  // namespace halftune
