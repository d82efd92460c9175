#include <algorithm>

#include "base/error.h"
#include "base/seeds.h"
#include "nn/noise.h"
#include "project/consistency.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

NewModule planned_module(const std::string& path, const AdaptedModel& model, const AdapterSettings& wanted,
                         bool shapes_only) {
  const StoredTensor& weight = model.weight_of(path);
  NewModule layer{.shape = weight.shape,
                  .rank = wanted.rank,
                  .alpha = wanted.alpha.value_or(wanted.scale * static_cast<double>(wanted.rank)),
                  .factor = wanted.factor,
                  .is_table = path == model.table,
                  .for_peft = model.medium == Medium::text};
  layer.weight = [&weight, shapes_only] { return weight_values(weight, shapes_only); };
  if (layer.shape.size() == 4 && layer.shape[2] > 1) {
    layer.rank = wanted.conv_rank.value_or(wanted.rank);
    layer.alpha = wanted.conv_alpha.value_or(layer.alpha * static_cast<double>(layer.rank) /
                                             static_cast<double>(wanted.rank));
  }
  return layer;
}

}  // namespace

at::Tensor weight_values(const StoredTensor& weight, bool shape_only) {
  if (shape_only) return at::empty(weight.shape, at::dtype(at::kFloat).device(at::kMeta));
  at::Tensor values = view_of(weight).to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  evict({{"weight", weight}});
  return values;
}

void add_new_modules(Adapter& adapter, const std::vector<std::string>& modules, const AdaptedModel& model,
                     const Settings& settings) {
  const AdapterSettings& wanted = settings.adapter;
  const AdapterKind& kind = adapter_kind(wanted.kind);
  const bool shapes_only = adapter.device().is_meta();
  for (const auto& [path, module] : AdapterModules(adapter.modules())) {
    if (module.kind != &kind) {
      throw InputError(wanted.init_from.string(), ": its ", path, " is of the kind ",
                       name_of(module.kind->spec.type), ", and adapter.kind is ", name_of(wanted.kind),
                       ". Make them agree, or add it to the model with halftune merge and train on that.");
    }
    const NewModule layer = planned_module(path, model, wanted, shapes_only);
    adapter.import(path, layer.shape, {kind.continued(module, layer), module.alpha});
  }
  for (std::int64_t position = 0; const std::string& path : modules) {
    const std::uint64_t seed = derive_seed(settings.train.seed, Purpose::adapter, position++);
    if (adapter.find(path) != nullptr) continue;
    NewModule layer = planned_module(path, model, wanted, shapes_only);
    if (!shapes_only) layer.generator = seeded_generator(seed);
    adapter.add(path, kind, layer);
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
  needs("adapter.rank", [&](const AdapterModule& module) { return module.rank() == wanted.rank; });
  needs("adapter.alpha", [&](const AdapterModule& module) { return module.alpha == wanted.alpha; });
  return warnings;
}

}  // namespace halftune
