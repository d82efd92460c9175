#pragma once

#include <nlohmann/json.hpp>

#include "nn/adapter.h"
#include "project/settings.h"

namespace halftune {

// All that an export needs besides the matrices. Checkpoints carry it, so exporting needs no base model.
struct ExportRecipe {
  std::map<std::string, std::string> kohya_names;  // by module path
  std::map<std::string, double> alphas;
  Metadata metadata;
  std::int64_t steps_per_epoch = 1;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExportRecipe, kohya_names, alphas, metadata, steps_per_epoch)

using LoraModules = std::map<std::string, LoraModule>;

// The modules in a checkpoint's trainables, as views of the file.
LoraModules stored_modules(const TensorTable& trainables, const ExportRecipe& recipe);

// Writes the file and reads it back. Throws RunError.
void export_lora(const LoraModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                 std::int64_t step, const fs::path& path);

// Throws RunError, and deletes the file, unless it holds those tensors.
void verify_written(const fs::path& path, const TensorTable& tensors);

}  // namespace halftune
