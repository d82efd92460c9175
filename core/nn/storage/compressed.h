#pragma once

#include "nn/cpu/row_products.h"
#include "nn/storage/weight_store.h"

namespace halftune {

// A bf16 matrix on the CPU, in three quarters of its bytes and with no loss. Generating is bound by reading
// the weights, so it gains as much. Any other product must first expand it.
class CompressedStore final : public WeightStore {
 public:
  // Whether a matrix of that shape can be one on this CPU, and is large enough to gain.
  static bool suits(at::IntArrayRef shape);

  // The matrix is contiguous, and is given back in that dtype. It stays plain if it is not bf16, or many
  // values are tiny.
  static Store where_it_pays(const at::Tensor& matrix, at::ScalarType dtype);

  CompressedStore(at::Tensor data, at::Tensor exponents, std::vector<TinyValue> tiny_values,
                  at::ScalarType dtype);

  // Null for any other form.
  static const CompressedStore* of(const Store& store) {
    return dynamic_cast<const CompressedStore*>(store.get());
  }

  MatrixRows matrix() const;
  std::int64_t row_count() const { return data_.size(0); }

  at::Tensor values() const override;
  Store rows(std::int64_t first, std::int64_t count) const override;
  std::int64_t stored_bytes() const override;
  std::int64_t unpacking_bytes(at::Device user) const override;
  at::Device device() const override { return at::kCPU; }

 private:
  at::Tensor data_, exponents_;
  std::vector<TinyValue> tiny_values_;
  at::ScalarType dtype_;
};

}  // namespace halftune
