#include "train/moving_average.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace halftune {

MovingAverage::MovingAverage(const Trainables& trainables, double decay) : decay_(decay) {
  if (decay == 0) return;
  for (const auto& [name, tensor] : trainables.tensors()) {
    values_[name] = live_.emplace_back(tensor.detach()).clone();
  }
}

void MovingAverage::advance(std::int64_t update) {
  if (values_.empty()) return;
  // The decay ramps up, so that the untrained start is soon forgotten.
  const auto count = static_cast<double>(update);
  const double decay = update == 1 ? 0 : std::min(count / (count + 9), decay_);
  std::vector<at::Tensor> averages;
  averages.reserve(values_.size());
  for (const auto& [name, average] : values_) averages.push_back(average);
  at::_foreach_lerp_(averages, live_, 1 - decay);
}

}  // namespace halftune
