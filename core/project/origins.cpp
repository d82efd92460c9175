#include "project/origins.h"

namespace halftune {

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

}  // namespace halftune
