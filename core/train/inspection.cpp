#include "train/inspection.h"

#include <ATen/ATen.h>

#include <numeric>

namespace halftune {
namespace {

constexpr std::int64_t most_values_copied_whole = std::int64_t{1} << 26;
constexpr std::int64_t values_in_a_sample = std::int64_t{1} << 14;

// A stride that shares no factor with the tensor's sides meets all its rows and columns alike.
at::Tensor sample_of(const at::Tensor& tensor) {
  std::int64_t stride = std::max<std::int64_t>(tensor.numel() / values_in_a_sample, 1);
  while (std::gcd(stride, tensor.numel()) > 1) ++stride;
  return tensor.view(-1).slice(0, 0, std::nullopt, stride);
}

std::vector<at::Tensor> watched_views(const Trainables& trainables) {
  std::int64_t count = 0;
  for (const auto& [name, tensor] : trainables.tensors()) count += tensor.numel();
  std::vector<at::Tensor> views;
  for (const auto& [name, tensor] : trainables.tensors())
    views.push_back(count > most_values_copied_whole ? sample_of(tensor.detach()) : tensor.detach());
  return views;
}

std::string layer_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

// `norms` has one entry for each trainable that this process holds. Those that all hold count only in the
// first.
std::vector<double> norms_by_layer(const Trainables& trainables, const at::Tensor& norms, bool leads) {
  const auto* norm = norms.const_data_ptr<float>();
  std::vector<double> layers;
  std::string previous;
  for (const auto& [name, tensor] : trainables.all()) {
    if (std::exchange(previous, layer_of(name)) != layer_of(name)) layers.push_back(0);
    const float own = trainables.tensors().contains(name) ? *norm++ : 0;
    if (leads || is_stand_in(tensor)) layers.back() = std::hypot(layers.back(), own);
  }
  return layers;
}

}  // namespace

std::vector<std::string> layer_names(const Trainables& trainables) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : trainables.all()) {
    if (names.empty() || names.back() != layer_of(name)) names.push_back(layer_of(name));
  }
  return names;
}

std::int64_t inspection_bytes(const Trainables& trainables) {
  std::int64_t bytes = 0;
  for (const at::Tensor& view : watched_views(trainables)) bytes += view.numel() * view.element_size();
  return bytes;
}

Inspection::Inspection(const Trainables& trainables)
    : trainables_(trainables), watched_(watched_views(trainables)) {
  end_phase(nullptr);
}

void Inspection::end_phase(double StepSeconds::* phase) {
  phase_ends_.emplace_back(TimingEvent(trainables_.device()), phase);
}

void Inspection::measure_gradients(const at::Tensor& scale) {
  end_phase(&StepSeconds::update);
  std::vector<at::Tensor> gradients;
  for (const auto& [name, tensor] : trainables_.tensors()) {
    gradients.push_back(tensor.grad().defined() ? tensor.grad() : at::zeros({1}, tensor.options()));
  }
  gradient_norms_ = at::stack(at::_foreach_norm(gradients));
  if (scale.defined()) gradient_norms_.div_(scale);
  // Only now, when the pass's activations have made room.
  before_.clear();
  for (const at::Tensor& view : watched_) before_.push_back(at::empty_like(view));
  at::_foreach_copy_(before_, watched_);
  end_phase(nullptr);
}

void Inspection::measure_update() {
  end_phase(&StepSeconds::update);
  const std::vector<at::Tensor> changes = std::exchange(before_, {});
  at::_foreach_sub_(changes, watched_);
  const at::Tensor both =
      at::stack({std::exchange(gradient_norms_, {}), at::stack(at::_foreach_norm(changes))});
  Readback norms(both.sizes(), at::kFloat, both.device());
  norms.request(both);
  norms_ = std::move(norms);
}

std::vector<std::vector<double>> Inspection::own_norms(bool leads) {
  if (!norms_) return {};
  const at::Tensor& norms = norms_->values();
  for (std::size_t index = 0; const auto& [name, tensor] : trainables_.tensors()) {
    const double sampled = static_cast<double>(watched_[index].numel()) / static_cast<double>(tensor.numel());
    norms[1].mutable_data_ptr<float>()[index++] /= static_cast<float>(std::sqrt(sampled));
  }
  return {norms_by_layer(trainables_, norms[0], leads), norms_by_layer(trainables_, norms[1], leads)};
}

std::optional<InspectionEvent> Inspection::finish(std::int64_t step, ProcessGroup& group) {
  std::vector<std::vector<double>> norms;
  for (const nlohmann::json& heard :
       (trainables_.is_sharded() ? group : ProcessGroup::alone()).exchange(own_norms(group.leads()))) {
    if (heard.empty()) return std::nullopt;
    norms.resize(heard.size(), std::vector<double>(heard.front().size()));
    for (std::size_t kind = 0; kind < norms.size(); ++kind) {
      for (std::size_t layer = 0; double& norm : norms[kind])
        norm = std::hypot(norm, heard[kind][layer++].get<double>());
    }
  }
  InspectionEvent event{step, norms[0], norms[1]};
  for (std::size_t index = 1; index < phase_ends_.size(); ++index) {
    const auto& [end, phase] = phase_ends_[index];
    if (phase != nullptr) event.seconds.*phase += end.seconds_since(phase_ends_[index - 1].first);
  }
  return event;
}

}  // namespace halftune
