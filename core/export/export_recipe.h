#pragma once

#include <nlohmann/json.hpp>

#include "adapters/adapter.h"
#include "base/error.h"
#include "project/settings.h"

// What the exports of every model share.
namespace halftune {

// All that an export needs besides the matrices. Checkpoints carry it, so exporting needs no base model.
struct ExportRecipe {
  std::map<std::string, std::string> kohya_names;  // by module path
  std::map<std::string, double> alphas;
  Metadata metadata;
  std::int64_t steps_per_epoch = 1;
  // In place of a kohya name, for a module whose rows lie otherwise in that format.
  std::map<std::string, LoraName> moved_rows;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ExportRecipe, kohya_names, alphas, metadata, steps_per_epoch,
                                                moved_rows)

// As views of the file.
NamedTensors stored_values(const TensorTable& trainables);

// The modules among a run's trainables, or their average.
AdapterModules lora_modules(const NamedTensors& values, const ExportRecipe& recipe);

// What a file states for all its modules: the most common, of those that have a rank.
struct UsualModule {
  std::int64_t rank = 0;
  double alpha = 0;
};
UsualModule usual_module(const AdapterModules& modules);

// All the modules of a run are of one.
inline const AdapterKind& kind_of(const AdapterModules& modules) { return *modules.begin()->second.kind; }

// For a result that rounds to what it started from.
RunError unchanged_error(const std::string& finding, Precision exported);

// Throws RunError.
void require_trained(const Adapter& adapter, Precision exported);

// The same for a tuned model, and the weights that it began with.
void require_tuned(const Adapter& adapter, const TensorTable& start, Precision exported);

// The entries that name a trained result.
Metadata result_metadata(const OutputSettings& output, std::int64_t step);

// Without the captions' tags and the datasets' folders, unless output.metadata asks for them.
Metadata published(Metadata metadata, const OutputSettings& output);

std::string utc_date();

// Writes the file and reads it back. Throws RunError.
void export_lora(const AdapterModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                 std::int64_t step, const fs::path& path);

}  // namespace halftune
