#include "train/module_states.h"

namespace halftune {

std::vector<ModuleState> module_states(const Task& task, const PrecisionPlan& plan) {
  std::map<std::tuple<std::string, bool, std::string, std::string>, ModuleState> groups;
  for (const NamedTensors& tensors : {task.frozen_tensors(), task.trainables().tensors()}) {
    for (const auto& [path, tensor] : tensors) {
      const std::string& module = plan.ruling_module(path);
      const ModuleState kind{
          .module = module,
          .storage = name_of(precision_of(tensor.scalar_type())),
          .compute = name_of(precision_of(product_dtype(dtype_of(plan.storage_of(path)), tensor.device()))),
          .device = tensor.device().str(),
          .trainable = tensor.requires_grad()};
      ModuleState& state =
          groups.try_emplace({module, kind.trainable, kind.storage, kind.device}, kind).first->second;
      state.parameters += tensor.numel();
      state.bytes += static_cast<std::int64_t>(tensor.nbytes());
    }
  }
  std::vector<ModuleState> states;
  states.reserve(groups.size());
  for (const auto& [key, state] : groups) states.push_back(state);
  return states;
}

}  // namespace halftune
