#pragma once

#include <functional>

#include "nn/cuda/decoding.h"
#include "nn/storage/weight_store.h"

// Frozen weights in fewer bits. int8 and fp8 (e4m3) have a scale for each output row. NF4 is bitsandbytes'
// format: blocks of 64 values, each scaled by its largest magnitude, and two codes to a byte, the first in
// its upper half.
namespace halftune {

struct QuantisedValues {
  at::Tensor codes;   // [groups, bytes of a group], where a group is a row or a block
  at::Tensor scales;  // [groups, 1] in fp32
};

at::ScalarType code_dtype(Quantisation kind);

// On the CPU, so that every device gets the same codes. The weight may be of any floating type. The kind is
// not none, here and below.
QuantisedValues quantised(Quantisation kind, const at::Tensor& weight);

// The same for a weight that is never held whole. `read` gives some of its values as a vector, on any thread.
using ReadValues = std::function<at::Tensor(std::int64_t first, std::int64_t count)>;
QuantisedValues quantised(Quantisation kind, at::IntArrayRef shape, const ReadValues& read);

// Of an fp32 matrix on any device, which it overwrites. The kind has eight bits.
QuantisedValues quantised_rows(Quantisation kind, const at::Tensor& matrix);

cuda::Codes for_kernels(Quantisation kind, const QuantisedValues& values);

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

// A weight of that shape, which is given back in that dtype.
struct QuantisedStore final : WeightStore {
  // `keep` makes the stores of its codes and its scales.
  QuantisedStore(Quantisation own_kind, const QuantisedValues& own, at::IntArrayRef own_shape,
                 at::ScalarType own_dtype, Matmul matmul, Dequantiser own_dequantiser,
                 const std::function<Store(const at::Tensor&)>& keep);

  // Null for any other form.
  static const QuantisedStore* of(const Store& store) {
    return dynamic_cast<const QuantisedStore*>(store.get());
  }

  QuantisedValues stored() const { return {codes->values(), scales->values()}; }

  at::Tensor values() const override { return dequantiser(kind, stored(), shape, dtype); }
  Store rows(std::int64_t first, std::int64_t count) const override;
  std::int64_t stored_bytes() const override { return codes->stored_bytes() + scales->stored_bytes(); }
  std::int64_t unpacking_bytes(at::Device user) const override;
  at::Device device() const override { return codes->device(); }
  Quantisation quantisation() const override { return kind; }
  bool offloaded() const override { return codes->offloaded(); }

  Quantisation kind;
  std::vector<std::int64_t> shape;
  at::ScalarType dtype;
  bool eight_bit_products;  // are asked for, and its shape allows them
  Dequantiser dequantiser;
  Store codes, scales;
};

}  // namespace halftune
