#include "adapters/summary.h"

#include "adapters/adapter_file.h"
#include "adapters/peft_adapter.h"

namespace halftune {
namespace {

void count_module(const AdapterModule& module, AdapterSummary& summary) {
  ++summary.modules;
  summary.kinds.insert(name_of(module.kind->spec.type));
  if (module.has_rank()) summary.ranks.insert(module.rank());
}

}  // namespace

AdapterSummary summarise_adapter(const TensorTable& tensors) {
  AdapterSummary summary;
  StoredModules modules;
  for (const auto& [key, tensor] : tensors) {
    if (!key.ends_with(".alpha")) {
      take_tensor(key, tensor, modules);
    } else if (tensor.shape.empty()) {
      summary.alphas.insert(tensor.values().front());
    }
  }
  for (const auto& [name, stored] : modules) {
    NamedTensors shapes;
    for (const auto& [part, tensor] : stored.tensors) {
      if (!tensor.shape.empty()) shapes[part] = at::empty(tensor.shape, at::device(at::kMeta));
    }
    if (find_kind(shapes) != nullptr) count_module({shapes, 0}, summary);
  }
  return summary;
}

AdapterSummary summarise_peft_folder(const fs::path& folder) {
  const PeftAdapter adapter = read_peft_folder(folder);
  AdapterSummary summary{.base_model = adapter.base_model, .metadata = adapter.metadata};
  for (const auto& [path, module] : adapter.modules) {
    count_module(module, summary);
    if (module.has_rank()) summary.alphas.insert(module.alpha);
  }
  return summary;
}

}  // namespace halftune
