#include "export/export_recipe.h"

#include <ATen/ATen.h>

#include <ctime>
#include <iomanip>

#include "base/bounded_json.h"
#include "base/error.h"
#include "nn/precision.h"

namespace halftune {

NamedTensors stored_values(const TensorTable& trainables) {
  NamedTensors values;
  for (const auto& [name, stored] : trainables) values[name] = view_of(stored);
  return values;
}

LoraModules lora_modules(const NamedTensors& values, const ExportRecipe& recipe) {
  LoraModules modules;
  for (const auto& [path, alpha] : recipe.alphas) {
    modules[path] = {values.at(path + ".down"), values.at(path + ".up"), alpha};
  }
  return modules;
}

RunError unchanged_error(const std::string& finding, Precision exported) {
  return RunError(finding, " in ", name_of(exported),
                  ", so it would change nothing. Raise train.learning_rate or train.steps.");
}

void require_trained(const Adapter& adapter, Precision exported) {
  if (std::ranges::none_of(adapter.modules(), [&](const auto& entry) {
        return entry.second.up.to(dtype_of(exported)).any().template item<bool>();
      })) {
    throw unchanged_error("The adapter is still all zeros", exported);
  }
}

Metadata result_metadata(const OutputSettings& output, std::int64_t step) {
  return {{"modelspec.title", output.name}, {"modelspec.date", utc_date()}, {"halftune.step", concat(step)}};
}

Metadata published(Metadata metadata, const OutputSettings& output) {
  if (output.metadata == ExportMetadata::all || !metadata.contains("ss_dataset_dirs")) return metadata;
  // The repeats are settings, and kohya has a place for them that needs no folder's name.
  nlohmann::json subsets = nlohmann::json::array();
  for (const auto& folder : parse_bounded_json(metadata.at("ss_dataset_dirs"))) {
    subsets.push_back({{"img_count", folder.at("img_count")}, {"num_repeats", folder.at("n_repeats")}});
  }
  metadata["ss_datasets"] = nlohmann::json::array({{{"subsets", subsets}}}).dump();
  for (const char* key : {"ss_tag_frequency", "ss_dataset_dirs"}) metadata.erase(key);
  return metadata;
}

std::string utc_date() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  ::gmtime_r(&now, &utc);
  return concat(std::put_time(&utc, "%Y-%m-%dT%H:%M:%S"));
}

}  // namespace halftune
