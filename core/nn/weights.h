#pragma once

#include <functional>

#include "base/strings.h"
#include "nn/precision.h"
#include "nn/storage/packed_weight.h"
#include "nn/tensor_io.h"

namespace halftune {

// Where layers get their tensors, already in their planned dtype and on their device. A cheap handle to one
// module's part of a component: `weights / "mid_block"` goes a level down.
class Weights {
 public:
  // The name is relative to the component. Options with no dtype ask for values that will be read once, in
  // whatever type they have.
  using Fetch = std::function<at::Tensor(const std::string& name, const Shape&, at::TensorOptions)>;

  // The matrices of the offloaded blocks stay in host memory, unless the device is the CPU anyway.
  Weights(const std::string& component, Fetch fetch, PrecisionPlan plan, at::Device device,
          BlockSet offloaded = {});

  template <typename Child>
  Weights operator/(const Child& child) const {
    return {source_, concat(path_, ".", child)};
  }

  const std::string& path() const { return path_; }
  at::TensorOptions options() const;  // as planned
  at::Tensor get(const std::string& name, const Shape& shape) const;
  // Packed, if it is to be quantised or offloaded.
  ProductWeight get_weight(const std::string& name, const Shape& shape) const;

  // Every tensor of the component that was asked for, by full path. A packed one has only its shape here.
  const NamedTensors& given() const { return source_->given; }
  const PackedWeights& packed() const { return source_->packed; }

 private:
  struct Source {
    std::size_t component_length;
    Fetch fetch;
    PrecisionPlan plan;
    at::Device device;
    BlockSet offloaded;
    NamedTensors given;
    PackedWeights packed;
  };
  Weights(std::shared_ptr<Source> source, std::string path)
      : source_(std::move(source)), path_(std::move(path)) {}

  std::shared_ptr<Source> source_;
  std::string path_;
};

// Uses a tensor in place where the file has it in the planned dtype, and otherwise converts one at a time.
// On the meta device it only checks names and shapes. Throws InputError for a missing or misshapen tensor.
Weights::Fetch fetch_stored(fs::path origin, TensorTable tensors);

// For a component that is tuned whole, and so is seldom read: the file's own bytes, whatever the plan says.
Weights::Fetch fetch_in_place(TensorTable tensors);

// For a component that exists only in an adapter: shapes without values.
Weights::Fetch fetch_shapes();

// Seeded values that keep activations near unit size, for checks and timings with no model file.
Weights::Fetch fetch_random(std::uint64_t seed);

}  // namespace halftune
