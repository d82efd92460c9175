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

// The modules among a run's trainables, or their average.
LoraModules lora_modules(const NamedTensors& values, const ExportRecipe& recipe);

template <typename Property>
auto most_common(const LoraModules& modules, Property property) {
  std::map<std::decay_t<std::invoke_result_t<Property, const LoraModule&>>, int> counts;
  for (const auto& [path, module] : modules) ++counts[std::invoke(property, module)];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

// For a result that rounds to what it started from.
RunError unchanged_error(const std::string& finding, Precision exported);

// Throws RunError.
void require_trained(const Adapter& adapter, Precision exported);

// The entries that name a trained result.
Metadata result_metadata(const OutputSettings& output, std::int64_t step);

// Without the captions' tags and the datasets' folders, unless output.metadata asks for them.
Metadata published(Metadata metadata, const OutputSettings& output);

std::string utc_date();

}  // namespace halftune
