#include "train/inspection.h"

namespace halftune {
namespace {

// Up to the first number in the path, or else the tensor's own layer. Only the report is grouped so, since
// declared blocks would make hundreds of rows of it.
std::string section_of(const std::string& tensor) {
  std::vector<std::string> parts = split(tensor, '.');
  const auto number = std::ranges::find_if(parts, [](const std::string& part) {
    return part.find_first_not_of("0123456789") == std::string::npos;
  });
  parts.erase(number == parts.end() ? number - 1 : number + 1, parts.end());
  return join(parts, ".");
}

std::string dtype_name(c10::ScalarType dtype) { return name_of(precision_of(dtype)); }

// The adapter of a tied head lies in no component, and runs as the model does.
const std::string& ruling_of(const PrecisionPlan& plan, const std::string& path) {
  return plan.rules.contains(split(path, '.').front()) ? plan.ruling_module(path) : plan.rules.begin()->first;
}

std::vector<ModuleState> grouped_states(const Task& task, const PrecisionPlan& plan,
                                        const std::function<std::string(const std::string&)>& group_of) {
  std::map<std::tuple<std::string, bool, std::string, std::string, std::string>, ModuleState> groups;
  const NamedStores stores = task.stores();
  const Trainables trainables = task.trainables();
  const bool has_gradients = !trainables.gradients().empty();
  for (const NamedTensors& tensors : {task.frozen_tensors(), trainables.all()}) {
    for (const auto& [path, tensor] : tensors) {
      const WeightStore* store =
          !tensor.requires_grad() && stores.contains(path) ? stores.at(path).get() : nullptr;
      const at::Device device = store != nullptr      ? store->device()
                                : is_stand_in(tensor) ? trainables.device()
                                                      : tensor.device();
      const bool quantised = store != nullptr && store->quantisation() != Quantisation::none;
      const ModuleState kind{
          .module = group_of(path),
          .storage = quantised ? name_of(store->quantisation()) : dtype_name(tensor.scalar_type()),
          .compute = dtype_name(product_dtype(dtype_of(plan.storage_of(ruling_of(plan, path))), device)),
          .gradient = tensor.grad().defined()                ? dtype_name(tensor.grad().scalar_type())
                      : is_stand_in(tensor) && has_gradients ? dtype_name(at::kFloat)
                                                             : "",
          .device = store != nullptr && store->offloaded() ? "cpu" : device.str(),
          .trainable = tensor.requires_grad()};
      ModuleState& state =
          groups.try_emplace({kind.module, kind.trainable, kind.storage, kind.gradient, kind.device}, kind)
              .first->second;
      state.parameters += tensor.numel();
      state.bytes += store != nullptr ? store->stored_bytes() : static_cast<std::int64_t>(tensor.nbytes());
    }
  }
  std::vector<ModuleState> states;
  states.reserve(groups.size());
  for (const auto& [key, state] : groups) states.push_back(state);
  return states;
}

}  // namespace

std::vector<ModuleState> module_states(const Task& task, const PrecisionPlan& plan) {
  return grouped_states(task, plan, [&](const std::string& path) { return ruling_of(plan, path); });
}

std::vector<ModuleState> block_states(const Task& task, const PrecisionPlan& plan) {
  return grouped_states(task, plan, [&](const std::string& path) {
    const std::string section = section_of(path);
    const std::string& ruling = ruling_of(plan, path);
    return ruling.size() > section.size() ? ruling : section;
  });
}

}  // namespace halftune
