#pragma once

#include "nn/dropout.h"
#include "nn/range_watch.h"
#include "nn/tensor_io.h"

namespace halftune {

// The update to one layer's weight: alpha / rank * up * down.
struct LoraModule {
  at::Tensor down;
  at::Tensor up;
  double alpha = 0;

  std::int64_t rank() const { return down.size(0); }
  double scale() const { return alpha / static_cast<double>(rank()); }
};

// LoRA matrices by module path, apart from the model that they adapt. They are made here and only here:
// fp32 and trainable. Values from a file are copied in.
class Adapter {
 public:
  explicit Adapter(at::Device device) : device_(device) {}

  // A module that changes nothing yet, for a layer whose weight has that shape.
  void add(const std::string& path, at::IntArrayRef weight_shape, std::int64_t rank, double alpha,
           std::uint64_t seed);

  // Throws InputError if the values do not fit the layer.
  void import(const std::string& path, at::IntArrayRef weight_shape, const LoraModule& values);

  const LoraModule* find(const std::string& path) const;
  const std::map<std::string, LoraModule>& modules() const { return modules_; }
  bool adapts(std::string_view component) const;

  // PATH.down and PATH.up
  NamedTensors tensors() const;

 private:
  LoraModule& allocate(const std::string& path, at::IntArrayRef weight_shape, std::int64_t rank,
                       double alpha);

  at::Device device_;
  std::map<std::string, LoraModule> modules_;
};

// How to run a model for one call. Models hold no such state, so no call can change the next.
struct Pass {
  const Adapter* adapter = nullptr;
  double strength = 1;
  bool recompute = false;
  Dropout dropout;
  RangeWatch* watch = nullptr;
};

}  // namespace halftune
