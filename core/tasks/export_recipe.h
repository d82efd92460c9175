#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "nn/adapter.h"
#include "project/settings.h"

// What the exports of every model share.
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

// As views of the file.
NamedTensors stored_values(const TensorTable& trainables);

// The modules in a checkpoint's trainables, as views of the file.
LoraModules stored_modules(const TensorTable& trainables, const ExportRecipe& recipe);

template <typename Property>
auto most_common(const LoraModules& modules, Property property) {
  std::map<std::decay_t<std::invoke_result_t<Property, const LoraModule&>>, int> counts;
  for (const auto& [path, module] : modules) ++counts[std::invoke(property, module)];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

// For a result that rounds to what it started from.
RunError unchanged_error(const std::string& finding, Precision exported);

// Each throws RunError.
void require_finite(const NamedTensors& tensors, const fs::path& path);
void require_trained(const Adapter& adapter, Precision exported);

// Throws RunError, and deletes the file, unless it holds those tensors or those bytes.
void verify_written(const fs::path& path, const TensorTable& tensors);
void verify_written(const fs::path& path, std::string_view bytes);

struct PlannedTensor {
  Shape shape;
  at::ScalarType dtype = at::kFloat;
  std::function<at::Tensor()> values;  // as many as the shape holds, in any dtype and on any device
};
using PlannedTensors = std::map<std::string, PlannedTensor>;

PlannedTensor planned(const at::Tensor& values, Precision dtype);

// With no dtype it keeps its own, or the nearest that can be exported. The file does not stay in memory.
PlannedTensor planned(const StoredTensor& stored, std::optional<Precision> dtype);

std::int64_t planned_bytes(const PlannedTensors& tensors);

inline constexpr const char* overflow_remedy =
    "Set output.dtype = \"fp32\", or train again with a lower train.learning_rate.";

// Converts and writes one tensor at a time, and reads the file back. Throws RunError, with that remedy for a
// value that is not finite.
void write_planned(const fs::path& path, const PlannedTensors& tensors, Metadata metadata,
                   const std::string& remedy = overflow_remedy);

// By their paths inside it.
struct FolderPlan {
  std::map<std::string, std::string> texts;
  std::map<std::string, std::function<void(const fs::path&)>> writers;
};

// Throws InputError if the path holds anything but an earlier export of those names.
void require_replaceable(const fs::path& path, const FolderPlan& plan);

// The folder appears whole, in place of an earlier export, which must be replaceable.
void write_export_folder(const fs::path& path, const FolderPlan& plan);

// The entries that name a trained result.
Metadata result_metadata(const OutputSettings& output, std::int64_t step);

std::string utc_date();

}  // namespace halftune
