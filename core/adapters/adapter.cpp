#include "adapters/adapter.h"

#include "base/error.h"
#include "formats/model_config.h"

namespace halftune {
namespace {

// Trainers disagree on whether a 1x1 convolution's matrices have two axes or four.
Shape without_pointwise_axes(at::IntArrayRef shape) {
  return (shape.size() == 4 && shape[2] == 1 && shape[3] == 1 ? shape.slice(0, 2) : shape).vec();
}

void copy_checked(const std::string& path, const at::Tensor& from, const at::Tensor& to) {
  if (without_pointwise_axes(from.sizes()) != without_pointwise_axes(to.sizes())) {
    throw InputError("the adapter of ", path, " has the shape ", from.sizes(), " where this model needs ",
                     to.sizes(), ". Use a LoRA made for this model's family.");
  }
  if (from.is_meta()) return;
  const at::Tensor values = from.detach().to(at::kFloat);
  if (!values.isfinite().all().item<bool>()) {
    throw InputError("the adapter of ", path, " holds NaN or infinite values. Use an earlier save of it.");
  }
  to.copy_(values.reshape(to.sizes()));
}

}  // namespace

void Adapter::add(const std::string& path, const AdapterKind& kind, const NewModule& layer) {
  AdapterModule module(kind.create(layer), layer.alpha);
  // LyCORIS does not scale whole matrices.
  if (!module.has_rank()) module.alpha = static_cast<double>(module.rank());
  import(path, layer.shape, module);
}

void Adapter::import(const std::string& path, at::IntArrayRef weight_shape, const AdapterModule& values) {
  if (weight_shape.size() < 2)
    throw InputError("adapts ", path, ", which has no matrix. Use another adapter.");
  AdapterModule module = values;
  for (const auto& [name, shape] : values.kind->shapes(values, weight_shape.vec())) {
    const at::Tensor tensor = at::empty(shape, at::dtype(at::kFloat).device(device_));
    copy_checked(path, values[name], tensor);
    module.tensors[name] = tensor.set_requires_grad(true);
  }
  modules_.insert_or_assign(path, std::move(module));
}

void Adapter::tune(const std::string& name, const at::Tensor& values) {
  const at::Tensor tensor = at::empty(values.sizes(), at::dtype(at::kFloat).device(device_));
  if (!device_.is_meta() && !tensor.copy_(values).isfinite().all().item<bool>()) {
    throw InputError("the tensor ", name, " holds NaN or infinite values. Use another file.");
  }
  tuned_[name] = tensor.set_requires_grad(true);
}

Adapter Adapter::with_values(const NamedTensors& values) const {
  Adapter other = *this;
  for (auto& [path, module] : other.modules_) {
    for (auto& [name, tensor] : module.tensors) tensor = values.at(concat(path, ".", name));
  }
  for (auto& [name, tensor] : other.tuned_) tensor = values.at(name);
  return other;
}

const AdapterModule* Adapter::find(const std::string& path) const {
  const auto found = modules_.find(path);
  return found == modules_.end() ? nullptr : &found->second;
}

bool Adapter::adapts(std::string_view component) const {
  const auto inside = [&](const auto& entry) { return is_within(entry.first, component); };
  return std::ranges::any_of(modules_, inside) || std::ranges::any_of(tuned_, inside);
}

std::set<std::string> Adapter::tuned_components() const {
  std::set<std::string> components;
  for (const auto& [path, tensor] : tuned_) {
    if (!path.ends_with(added_tokens_name)) components.insert(path.substr(0, path.find('.')));
  }
  return components;
}

NamedTensors Adapter::tensors() const {
  NamedTensors named = tuned_;
  for (const auto& [path, module] : modules_) {
    for (const auto& [name, tensor] : module.tensors) named[concat(path, ".", name)] = tensor;
  }
  return named;
}

}  // namespace halftune
