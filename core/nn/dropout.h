#pragma once

#include <ATen/ATen.h>

#include <cstdint>
#include <string>
#include <vector>

namespace halftune {

// kohya's dropout, between an adapter's two matrices. Each example has one pool of seeded draws, and a layer
// reads it from a place of its own. A mask thus depends on neither the batch, the device nor recompute.
class Dropout {
 public:
  static constexpr std::int64_t pool_size = 65521;  // prime, so that no rank falls in step with it

  // Drops nothing.
  Dropout() = default;
  Dropout(double rate, const std::vector<std::uint64_t>& example_seeds, at::Device device);
  // For examples with those counts of rows in every layer.
  Dropout(double rate, const std::vector<std::uint64_t>& example_seeds,
          const std::vector<std::int64_t>& lengths, at::Device device);

  bool drops() const { return pools_.defined(); }

  // Those that it reads, so that they can be made on the host and then moved.
  std::vector<at::Tensor*> tensors() {
    std::vector<at::Tensor*> all = {&pools_, &examples_, &places_};
    std::erase_if(all, [](const at::Tensor* tensor) { return !tensor->defined(); });
    return all;
  }

  // [rows, rank] factors for that layer, with each example's rows together. Undefined if nothing is dropped.
  at::Tensor mask(const std::string& path, std::int64_t rows, std::int64_t rank) const;

 private:
  at::Tensor pools_;
  // For each row, its example and its place in it. Undefined if the examples are of one size.
  at::Tensor examples_;
  at::Tensor places_;
};

}  // namespace halftune
