#include "train/inspection.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

namespace halftune {
namespace {

std::string layer_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

std::chrono::steady_clock::time_point once_idle(at::Device device) {
  if (!device.is_cpu()) at::accelerator::synchronizeDevice(device.index());
  return std::chrono::steady_clock::now();
}

// `tensors` has one entry for each trainable.
std::vector<double> norms_by_layer(const Trainables& trainables, at::TensorList tensors) {
  const at::Tensor norms = at::stack(at::_foreach_norm(tensors)).cpu();
  const auto* norm = norms.const_data_ptr<float>();
  std::vector<double> layers;
  std::string previous;
  for (const auto& [name, tensor] : trainables.tensors()) {
    if (std::exchange(previous, layer_of(name)) != layer_of(name)) layers.push_back(0);
    layers.back() = std::hypot(layers.back(), *norm++);
  }
  return layers;
}

}  // namespace

std::vector<std::string> layer_names(const Trainables& trainables) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : trainables.tensors()) {
    if (names.empty() || names.back() != layer_of(name)) names.push_back(layer_of(name));
  }
  return names;
}

Inspection::Inspection(const Trainables& trainables) : trainables_(trainables) {
  for (const auto& [name, tensor] : trainables.tensors()) before_.push_back(tensor.detach().clone());
  phase_start_ = once_idle(before_.front().device());
}

void Inspection::end_phase(double StepSeconds::* phase) {
  const auto now = once_idle(before_.front().device());
  event_.seconds.*phase += std::chrono::duration<double>(now - std::exchange(phase_start_, now)).count();
}

void Inspection::move_to_inputs(double forward_seconds) {
  event_.seconds.inputs += forward_seconds;
  event_.seconds.forward -= forward_seconds;
}

void Inspection::measure_gradients() {
  end_phase(&StepSeconds::update);
  std::vector<at::Tensor> gradients;
  for (const auto& [name, tensor] : trainables_.tensors()) {
    gradients.push_back(tensor.grad().defined() ? tensor.grad() : at::zeros({1}, tensor.options()));
  }
  event_.gradient = norms_by_layer(trainables_, gradients);
  phase_start_ = once_idle(before_.front().device());
}

InspectionEvent Inspection::finish(std::int64_t step) {
  end_phase(&StepSeconds::update);
  for (auto earlier = before_.begin(); const auto& [name, tensor] : trainables_.tensors()) {
    (earlier++)->sub_(tensor.detach());
  }
  event_.update = norms_by_layer(trainables_, before_);
  event_.step = step;
  return event_;
}

}  // namespace halftune
