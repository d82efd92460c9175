#pragma once

#include "nn/precision.h"
#include "run/channel.h"
#include "train/trainables.h"

namespace halftune {

struct PartLoss {
  at::Tensor share;               // of the step's loss, in fp32
  std::vector<double> timesteps;  // of its examples, if they have any
  at::Tensor errors;              // one for each timestep
  double input_seconds = 0;       // spent before the forward pass
};

// What is being trained, and on what. The trainer never asks which task it has.
class Task {
 public:
  virtual ~Task() = default;

  // Loads the models and fills the caches. Called once, before anything below.
  virtual void prepare(Channel& channel) = 0;

  virtual Trainables trainables() const = 0;
  virtual NamedTensors frozen_tensors() const = 0;

  // A step is cut into parts that fit in memory. A part's loss depends only on the arguments and the
  // trainables.
  virtual std::int64_t part_count(std::int64_t step) const = 0;
  virtual PartLoss loss(std::int64_t step, std::int64_t part, Channel& channel) = 0;

  virtual void preview(std::int64_t step, Channel& channel) const = 0;

  // Writes the trained result in the form that other programs load, and verifies it.
  virtual void export_to(const fs::path& path, std::int64_t step) const = 0;
};

}  // namespace halftune
