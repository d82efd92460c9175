#include <algorithm>
#include <set>

#include "history/history.h"
#include "project/schema.h"

namespace halftune {

std::vector<SettingDifference> differing_settings(const std::vector<StoredRun>& runs) {
  std::vector<SettingDifference> differences;
  if (runs.empty()) return differences;
  const auto widest = std::ranges::max_element(
      runs, {}, [](const StoredRun& run) { return run.project.settings.datasets.size(); });
  for_each_value(widest->project.settings, [&](const Setting& setting, std::size_t dataset) {
    const auto applies = [&](const StoredRun& run) {
      return setting.applies_to(run.medium, run.project.settings.task);
    };
    if (std::ranges::none_of(runs, applies)) return;
    std::vector<std::string> values;
    std::set<SettingValue> distinct;
    for (const StoredRun& run : runs) {
      const Settings& settings = run.project.settings;
      const bool absent = !setting.applies_to(settings.task) ||
                          (setting.per_dataset() && dataset >= settings.datasets.size());
      values.push_back(absent ? "(none)" : value_text(setting.read(settings, dataset)));
      distinct.insert(absent ? setting.default_value() : setting.read(settings, dataset));
    }
    if (distinct.size() > 1) {
      differences.push_back({setting.numbered_key(dataset), std::move(values)});
    }
  });
  return differences;
}

}  // namespace halftune
