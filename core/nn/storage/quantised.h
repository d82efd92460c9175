#pragma once

#include <functional>

#include "nn/storage/weight_store.h"

// Frozen weights in fewer bits. int8 has a scale for each output row. NF4 is bitsandbytes' format: blocks of
// 64 values, each scaled by its largest magnitude, and two codes to a byte, the first in its upper half.
namespace halftune {

struct QuantisedValues {
  at::Tensor codes;   // [groups, bytes of a group], where a group is a row or a block
  at::Tensor scales;  // [groups, 1] in fp32
};

// On the CPU, so that every device gets the same codes. The weight may be of any floating type. The kind is
// not none, here and below.
QuantisedValues quantised(Quantisation kind, const at::Tensor& weight);

// The same for a weight that is never held whole. `read` gives some of its values as a vector, on any thread.
using ReadValues = std::function<at::Tensor(std::int64_t first, std::int64_t count)>;
QuantisedValues quantised(Quantisation kind, at::IntArrayRef shape, const ReadValues& read);

// Turns codes on one device back into weights, with no host synchronisation.
class Dequantiser {
 public:
  explicit Dequantiser(at::Device device);

  // Computed in fp32 and rounded once.
  at::Tensor operator()(Quantisation kind, const QuantisedValues& values, at::IntArrayRef shape,
                        at::ScalarType dtype) const;

 private:
  at::Tensor nf4_pairs_;  // for each byte, its two fp32 levels as one element
};

// The weight of that shape, given back in that dtype. `keep` makes the stores of its codes and its scales.
Store quantised_store(Quantisation kind, const QuantisedValues& values, at::IntArrayRef shape,
                      at::ScalarType dtype, Dequantiser dequantiser,
                      const std::function<Store(const at::Tensor&)>& keep);

}  // namespace halftune
