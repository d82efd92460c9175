#include "export/export_recipe.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <ctime>
#include <iomanip>

#include "base/bounded_json.h"
#include "base/error.h"
#include "nn/precision.h"
#include "nn/storage/stand_ins.h"

namespace halftune {

NamedTensors stored_values(const TensorTable& trainables) {
  NamedTensors values;
  for (const auto& [name, stored] : trainables) values[name] = view_of(stored);
  return values;
}

AdapterModules lora_modules(const NamedTensors& values, const ExportRecipe& recipe) {
  AdapterModules modules;
  for (const auto& [path, alpha] : recipe.alphas) {
    NamedTensors own;
    const std::string start = path + ".";
    for (auto at = values.lower_bound(start); at != values.end() && at->first.starts_with(start); ++at)
      own[at->first.substr(start.size())] = at->second;
    modules.emplace(path, AdapterModule(std::move(own), alpha));
  }
  return modules;
}

UsualModule usual_module(const AdapterModules& modules) {
  std::map<std::int64_t, int> ranks;
  std::map<double, int> alphas;
  std::int64_t highest = 0;
  for (const auto& [path, module] : modules) {
    highest = std::max(highest, module.rank());
    if (!module.has_rank()) continue;
    ++ranks[module.rank()];
    ++alphas[module.alpha];
  }
  if (ranks.empty()) return {highest, static_cast<double>(highest)};
  const auto count = [](const auto& entry) { return entry.second; };
  return {std::ranges::max_element(ranks, {}, count)->first,
          std::ranges::max_element(alphas, {}, count)->first};
}

RunError unchanged_error(const std::string& finding, Precision exported) {
  return RunError(finding, " in ", name_of(exported),
                  ", so it would change nothing. Raise train.learning_rate or train.steps.");
}

void require_trained(const Adapter& adapter, Precision exported) {
  // Every kind's update is a product, which one tensor of zeros makes nothing.
  const auto holds_values = [&](const NamedTensors::value_type& entry) {
    return entry.second.to(dtype_of(exported)).any().item<bool>();
  };
  if (std::ranges::none_of(adapter.modules(), [&](const auto& entry) {
        return std::ranges::all_of(entry.second.tensors, holds_values);
      })) {
    throw unchanged_error("The adapter is still all zeros", exported);
  }
}

void require_tuned(const Adapter& adapter, const TensorTable& start, Precision exported) {
  const at::ScalarType dtype = dtype_of(exported);
  for (const auto& [path, stored] : start) {
    if (!whole_values(adapter.tuned().at(path)).to(at::kCPU, dtype).equal(view_of(stored).to(dtype))) return;
  }
  throw unchanged_error("The model is still the base model", exported);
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
