#include "tasks/new_modules.h"

#include <algorithm>

#include "base/seeds.h"
#include "project/consistency.h"

namespace halftune {

void add_new_modules(Adapter& adapter, const std::vector<std::string>& modules, const NamedTensors& shapes,
                     const Settings& settings) {
  const AdapterSettings& wanted = settings.adapter;
  for (std::int64_t position = 0; const std::string& module : modules) {
    const std::uint64_t seed = derive_seed(settings.train.seed, Purpose::adapter, position++);
    if (adapter.find(module) != nullptr) continue;
    const at::IntArrayRef shape = shapes.at(module + ".weight").sizes();
    const double alpha = wanted.alpha.value_or(wanted.scale * static_cast<double>(wanted.rank));
    if (shape.size() == 4 && shape[2] > 1) {
      const std::int64_t rank = wanted.conv_rank.value_or(wanted.rank);
      const double same_scale = alpha * static_cast<double>(rank) / static_cast<double>(wanted.rank);
      adapter.add(module, shape, rank, wanted.conv_alpha.value_or(same_scale), seed);
    } else {
      adapter.add(module, shape, wanted.rank, alpha, seed);
    }
  }
}

std::vector<std::string> idle_rank_warnings(const Settings& settings, const Adapter& adapter) {
  const AdapterSettings& wanted = settings.adapter;
  // With a conv_rank, the two may still give the scale of added convolutions.
  if (wanted.init_from.empty() || adapter.modules().empty() || wanted.conv_rank) return {};
  std::vector<std::string> warnings;
  const auto needs = [&](const char* key, const auto& has_its_value) {
    if (std::ranges::any_of(adapter.modules(),
                            [&](const auto& entry) { return has_its_value(entry.second); }))
      return;
    if (const auto warning = idle_key_warning(settings, key, 0, "a target that adapter.init_from lacks"))
      warnings.push_back(*warning);
  };
  needs("adapter.rank", [&](const LoraModule& module) { return module.rank() == wanted.rank; });
  needs("adapter.alpha", [&](const LoraModule& module) { return module.alpha == wanted.alpha; });
  return warnings;
}

}  // namespace halftune
