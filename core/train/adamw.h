#pragma once

#include "train/trainables.h"

namespace halftune {

// One fused call for all tensors. A tensor that no gradient reached is left alone.
class AdamW {
 public:
  AdamW(const Trainables& trainables, double weight_decay);

  // `update` counts applied updates, from 1.
  void apply(std::int64_t update, double learning_rate) const;

  // The live moments: NAME.mean and NAME.square.
  const NamedTensors& state() const { return state_; }

 private:
  NamedTensors parameters_;
  NamedTensors state_;
  double weight_decay_;
};

}  // namespace halftune
