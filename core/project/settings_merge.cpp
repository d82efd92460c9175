#include "project/settings_merge.h"

#include <algorithm>
#include <set>

#include "project/schema.h"

namespace halftune {
namespace {

TextTable merged_table(const TextTable& base, const TextTable& ours, TextTable theirs) {
  for (const auto& entry : base) {
    if (!ours.contains(entry.first)) theirs.erase(entry.first);
  }
  for (const auto& [key, value] : ours) {
    if (!base.contains(key) || base.at(key) != value) theirs[key] = value;
  }
  return theirs;
}

TextList merged_names(const TextList& base, const TextList& ours, TextList theirs) {
  std::set<std::string> known(base.begin(), base.end());
  const std::set<std::string> wanted(ours.begin(), ours.end());
  std::erase_if(theirs,
                [&](const std::string& name) { return known.contains(name) && !wanted.contains(name); });
  known.insert(theirs.begin(), theirs.end());
  std::ranges::copy_if(ours, std::back_inserter(theirs),
                       [&](const std::string& name) { return !known.contains(name); });
  return theirs;
}

SettingValue merged_value(const Setting& setting, const SettingValue& base, const SettingValue& ours,
                          const SettingValue& theirs) {
  if (theirs == base) return ours;
  if (setting.field.kind == SettingKind::overrides) {
    return merged_table(std::get<TextTable>(base), std::get<TextTable>(ours), std::get<TextTable>(theirs));
  }
  if (setting.key == "dataset.exclude") {
    return merged_names(std::get<TextList>(base), std::get<TextList>(ours), std::get<TextList>(theirs));
  }
  return ours;
}

// Returns whether we changed it. A dataset's key is taken from the first dataset.
bool merge_key(const Setting& setting, const Settings& base, const Settings& ours, Settings& theirs) {
  const SettingValue value = setting.read(ours);
  if (value == setting.read(base)) return false;
  setting.field.write(theirs, 0, merged_value(setting, setting.read(base), value, setting.read(theirs)));
  if (!setting.excludes.empty() && !std::holds_alternative<Unset>(value)) {
    find_setting(setting.excludes)->field.write(theirs, 0, Unset{});
  }
  return true;
}

bool merge_dataset(const DatasetSettings& base, const DatasetSettings& ours, DatasetSettings& theirs) {
  Settings merged{.datasets = {theirs}};
  bool changed = false;
  for (const Setting& setting : schema()) {
    if (setting.per_dataset())
      changed |= merge_key(setting, {.datasets = {base}}, {.datasets = {ours}}, merged);
  }
  theirs = merged.datasets.front();
  return changed;
}

std::vector<DatasetSettings> merged_datasets(const Settings& base, const Settings& ours,
                                             const Settings& theirs) {
  const Origins our_origins = dataset_origins(base, ours);
  const Origins their_origins = dataset_origins(base, theirs);
  bool we_arranged = our_origins.size() != base.datasets.size();
  for (std::size_t index = 0; index < our_origins.size(); ++index) we_arranged |= our_origins[index] != index;

  // Each with its place in the list of whoever decides the order.
  std::multimap<std::size_t, DatasetSettings> placed;
  for (std::size_t index = 0; index < our_origins.size(); ++index) {
    const DatasetSettings& dataset = ours.datasets[index];
    if (!our_origins[index]) {
      placed.emplace(index, dataset);
      continue;
    }
    const auto found = std::ranges::find(their_origins, our_origins[index]);
    const auto their_index = static_cast<std::size_t>(found - their_origins.begin());
    const bool they_kept = found != their_origins.end();
    DatasetSettings merged = they_kept ? theirs.datasets[their_index] : dataset;
    if (merge_dataset(base.datasets[*our_origins[index]], dataset, merged) || they_kept) {
      placed.emplace(they_kept && !we_arranged ? their_index : index, merged);
    }
  }
  for (std::size_t index = 0; index < their_origins.size(); ++index) {
    const DatasetSettings& dataset = theirs.datasets[index];
    const bool added_by_both = std::ranges::count(ours.datasets, dataset.path, &DatasetSettings::path) >
                               std::ranges::count(base.datasets, dataset.path, &DatasetSettings::path);
    if (!their_origins[index] && !added_by_both) placed.emplace(index, dataset);
  }

  std::vector<DatasetSettings> datasets;
  datasets.reserve(placed.size());
  for (const auto& entry : placed) datasets.push_back(entry.second);
  return datasets;
}

}  // namespace

Origins find_origins(const TextList& earlier, const TextList& later) {
  Origins origins(later.size());
  std::vector<bool> taken(earlier.size());
  const auto link = [&](std::size_t from, std::size_t to) {
    origins[to] = from;
    taken[from] = true;
  };

  // The equal ends come first, so that repeated items stay in their places.
  std::size_t start = 0;
  std::size_t from = earlier.size();
  std::size_t to = later.size();
  for (; start < from && start < to && earlier[start] == later[start]; ++start) link(start, start);
  while (start < from && start < to && earlier[from - 1] == later[to - 1]) link(--from, --to);

  std::multimap<std::string_view, std::size_t> unclaimed;
  for (std::size_t index = start; index < from; ++index) unclaimed.emplace(earlier[index], index);
  for (std::size_t index = start; index < to; ++index) {
    const auto equal = unclaimed.lower_bound(later[index]);
    if (equal == unclaimed.end() || equal->first != later[index]) continue;
    link(equal->second, index);
    unclaimed.erase(equal);
  }

  std::size_t next = 0;
  for (std::size_t index = 0; index < later.size(); ++index) {
    if (!origins[index] && next < earlier.size() && !taken[next]) link(next, index);
    if (origins[index]) next = *origins[index] + 1;
  }
  return origins;
}

Origins dataset_origins(const Settings& earlier, const Settings& later) {
  const auto paths_of = [](const Settings& settings) {
    TextList paths;
    for (const DatasetSettings& dataset : settings.datasets) paths.push_back(dataset.path.string());
    return paths;
  };
  return find_origins(paths_of(earlier), paths_of(later));
}

Settings merge_settings(const Settings& base, const Settings& ours, Settings theirs) {
  for (const Setting& setting : schema()) {
    if (!setting.per_dataset()) merge_key(setting, base, ours, theirs);
  }
  theirs.datasets = merged_datasets(base, ours, theirs);
  return theirs;
}

}  // namespace halftune
