
#include "base/choices.h"
#include "base/model_files.h"
#include "base/strings.h"
#include "families/family.h"
#include "formats/gguf.h"
#include "run/output_folder.h"

namespace halftune {

std::optional<ExportLabel> read_export_label(const fs::path& path) try {
  const std::optional<fs::path> file = export_weights(path);
  if (!file) return std::nullopt;
  const bool gguf = file->extension() == ".gguf";
  Metadata metadata = (gguf ? read_gguf(*file) : read_safetensors(*file)).metadata;
  const std::string& run = metadata[gguf ? "general.name" : "modelspec.title"];
  // An image LoRA has it under kohya's key.
  const bool is_lora = !run.empty() && !metadata.contains("halftune.step");
  return ExportLabel{run, leading_number(metadata[is_lora ? "ss_steps" : "halftune.step"])};
} catch (const InputError&) {
  return std::nullopt;
}

std::optional<fs::path> export_weights(const fs::path& path) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return std::nullopt;
  if (!fs::is_directory(path, absent)) return path;
  constexpr const char* diffusers_name = "diffusion_pytorch_model.safetensors";
  std::vector<fs::path> files = {peft_weights_name, diffusers_name, "model.safetensors"};
  for (const fs::directory_entry& entry : fs::directory_iterator(path, absent)) {
    if (entry.path().filename().string().starts_with("model-00001-of-"))
      files.push_back(entry.path().filename());
  }
  for (const FamilySpec& family : families())
    files.push_back(fs::path(family.components.front().name) / diffusers_name);
  for (const fs::path& file : files) {
    if (fs::exists(path / file, absent)) return path / file;
  }
  return std::nullopt;
}

}  // namespace halftune
