#include "train/trainables.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace halftune {

Trainables::Trainables(NamedTensors tensors) : all_(std::move(tensors)), tensors_(own_values(all_)) {
  if (tensors_.empty())
    throw InputError("There is nothing to train. Check the settings that choose what trains.");
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.scalar_type() != at::kFloat) throw RunError("The trainable tensor ", name, " is not fp32.");
    if (!tensor.requires_grad()) throw RunError("The trainable tensor ", name, " is frozen.");
  }
}

Trainables Trainables::replicated() const {
  NamedTensors tensors = all_;
  std::erase_if(tensors, [](const auto& entry) { return is_stand_in(entry.second); });
  return Trainables(std::move(tensors));
}

std::vector<at::Tensor> Trainables::gradients() const {
  std::vector<at::Tensor> reached;
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.grad().defined()) reached.push_back(tensor.grad());
  }
  return reached;
}

void Trainables::clear_gradients() const {
  for (const auto& [name, tensor] : tensors_) tensor.mutable_grad().reset();
}

NamedTensors gradients_by_name(const NamedTensors& tensors) {
  NamedTensors gradients;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.grad().defined()) gradients.emplace_hint(gradients.end(), name, tensor.grad());
  }
  return gradients;
}

void copy_values(const TensorTable& stored, const NamedTensors& targets) {
  for (const auto& [name, target] : targets) {
    const auto found = stored.find(name);
    if (stored.size() != targets.size() || found == stored.end() || found->second.shape != target.sizes()) {
      throw InputError("The checkpoint holds other tensors than these settings train. ",
                       "Restore the earlier settings, or choose a new output.dir.");
    }
    if (const at::Tensor own = own_values(target); own.defined()) own.detach().copy_(view_of(found->second));
    evict({*found});
  }
}

std::vector<TensorRun> bounded_runs(at::TensorList tensors, std::int64_t most_bytes) {
  std::vector<TensorRun> runs;
  for (std::size_t index = 0, bytes = 0; index < tensors.size(); ++index) {
    bytes += tensors[index].nbytes();
    if (runs.empty() || std::cmp_greater(bytes, most_bytes)) {
      runs.push_back({index, 0});
      bytes = tensors[index].nbytes();
    }
    ++runs.back().count;
  }
  return runs;
}

std::int64_t total_bytes(const NamedTensors& tensors) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.numel() * tensor.element_size();
  return bytes;
}

at::Tensor total_norm(at::TensorList gradients) { return at::stack(at::_foreach_norm(gradients)).norm(); }

void clip_to_norm(at::TensorList gradients, double norm, double limit) {
  const double factor = limit / (norm + 1e-6);
  // A plain number would be made into a tensor for each gradient, and might run out of memory half-way.
  if (factor < 1) at::_foreach_mul_(gradients, at::full({}, factor, gradients.front().options()));
}

MovingAverage::MovingAverage(const Trainables& trainables, double decay) : decay_(decay) {
  if (decay == 0) return;
  all_ = untrained_copies(trainables.all());
  values_ = own_values(all_);
  for (const auto& [name, tensor] : trainables.tensors()) live_.push_back(tensor.detach());
}

// The decay ramps up, so that the untrained start is soon forgotten.
double MovingAverage::weight_at(std::int64_t update) const {
  const auto count = static_cast<double>(update);
  return update == 1 ? 1 : 1 - std::min(count / (count + 9), decay_);
}

void MovingAverage::advance(std::int64_t update) {
  if (values_.empty()) return;
  std::vector<at::Tensor> averages;
  averages.reserve(values_.size());
  for (const auto& [name, average] : values_) averages.push_back(average);
  at::_foreach_lerp_(averages, live_, weight_at(update));
}

}  // namespace halftune
