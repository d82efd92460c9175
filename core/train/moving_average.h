#pragma once

#include "train/trainables.h"

namespace halftune {

// An exponential moving average of the trainables, as diffusers' EMAModel keeps it. It starts as their copy.
class MovingAverage {
 public:
  // With a decay of 0 it holds nothing.
  MovingAverage(const Trainables& trainables, double decay);

  // `update` counts the updates that it has seen, from 1.
  void advance(std::int64_t update);

  const NamedTensors& values() const { return values_; }

 private:
  double decay_;
  NamedTensors values_;
  std::vector<at::Tensor> live_;
};

}  // namespace halftune
