#include "adapters/adapter.h"

#include "base/error.h"
#include "base/hash.h"
#include "formats/model_config.h"
#include "nn/storage/stand_ins.h"
#include "nn/trace.h"

namespace halftune {
namespace {

void require_finite_values(const std::string& path, const at::Tensor& values) {
  if (values.is_meta() || all_finite(values)) return;
  throw InputError("the adapter of ", path, " holds NaN or infinite values. Use an earlier save of it.");
}

}  // namespace

void Adapter::add(const std::string& path, const AdapterKind& kind, const NewModule& layer) {
  AdapterModule module(kind.create(layer), layer.alpha);
  // LyCORIS does not scale whole matrices.
  if (!module.has_rank()) module.alpha = static_cast<double>(module.rank());
  import(path, layer.shape, module);
}

void Adapter::import(const std::string& path, at::IntArrayRef weight_shape, const AdapterModule& values) {
  require_fit(path, values, weight_shape.vec());
  AdapterModule module = values;
  for (const auto& [name, shape] : values.kind->shapes(values, weight_shape.vec())) {
    const at::Tensor tensor = at::empty(shape, at::dtype(at::kFloat).device(device_));
    const at::Tensor wide = values[name].detach().to(at::kFloat);
    require_finite_values(path, wide);
    if (!wide.is_meta()) tensor.copy_(wide.reshape(shape));
    module.tensors[name] = tensor.set_requires_grad(true);
  }
  modules_.insert_or_assign(path, std::move(module));
}

void Adapter::tune(const std::string& name, const at::Tensor& values) {
  at::Tensor& tensor = tuned_[name];
  if (!is_stand_in(tensor))
    tensor = at::empty(values.sizes(), at::dtype(at::kFloat).device(device_)).set_requires_grad(true);
  const at::Tensor own = own_values(tensor);
  if (own.defined() && !own.is_meta() && !all_finite(own.detach().copy_(values)))
    throw InputError("the tensor ", name, " holds NaN or infinite values. Use another file.");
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

void FrozenAdapter::import(const std::string& path, const Shape& weight_shape, AdapterModule module) {
  for (const auto& [name, shape] : module.kind->shapes(module, weight_shape)) {
    at::Tensor& tensor = module.tensors.at(name);
    const at::ScalarType dtype = tensor.element_size() == 2 ? tensor.scalar_type() : at::kFloat;
    tensor = at::empty(shape, dtype).copy_(tensor.reshape(shape));
    require_finite_values(path, tensor);
  }
  modules_.insert_or_assign(path, std::move(module));
}

FrozenAdapter FrozenAdapter::on(at::Device device) const {
  const Untraced loading;
  FrozenAdapter moved = *this;
  for (auto& [path, module] : moved.modules_) {
    for (auto& [name, tensor] : module.tensors) {
      tensor = tensor.to(device);
      if (device.is_meta())
        trace_weight(concat("frozen.", path, ".", name), tensor.numel() * tensor.element_size());
    }
  }
  return moved;
}

const AdapterModule* FrozenAdapter::find(const std::string& path) const {
  const auto found = modules_.find(path);
  return found == modules_.end() ? nullptr : &found->second;
}

const NamedTensors& FrozenAdapter::tuned() const {
  static const NamedTensors none;
  return none;
}

std::string FrozenAdapter::fingerprint() const {
  if (modules_.empty()) return "";
  Hasher hasher;
  for (const auto& [path, module] : modules_)
    hasher.add(concat(path, " ", module.scale())).add(halftune::fingerprint(stored_view_of(module.tensors)));
  return hasher.hex();
}

}  // namespace halftune
