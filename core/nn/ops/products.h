#pragma once

#include "nn/storage/weight_store.h"

// The operations that multiply and accumulate. Each computes in product_dtype, returns its input's dtype,
// and keeps no widened or unpacked weight for the backward pass. What trains is fp32 whatever the input is,
// and so are its gradients. A bias may be undefined, and trains only if its weight does.
namespace halftune {

struct Window {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
};

// Adds scale * up * down to a weight.
struct LowRankUpdate {
  at::Tensor down;
  at::Tensor up;
  double scale = 1;
  at::Tensor mask;         // optional: [rows, rank] factors for what lies between the matrices
  std::int64_t first = 0;  // of the weight's rows that it changes, if `up` has fewer
};

// Of a linear layer's operands. Some CPUs multiply bf16 as it is, as a GPU does, but no weight is rounded for
// that.
at::ScalarType linear_dtype(const at::Tensor& activation, const at::Tensor& weight);

class HalfCopies;

// Along the input's last axis. The weight may be that of a 1x1 convolution. Without `copies`, a GPU rounds
// the updates' matrices anew.
at::Tensor linear_product(const at::Tensor& input, const ProductWeight& weight, const at::Tensor& bias = {},
                          const std::vector<LowRankUpdate>& updates = {}, HalfCopies* copies = nullptr);
at::Tensor convolution_product(const at::Tensor& input, const ProductWeight& weight, const at::Tensor& bias,
                               Window window);

// scale * left * right. The right matrix may be transposed, and of any floating type.
struct Factors {
  at::Tensor left;  // in the type in which the product is computed
  at::Tensor right;
  double scale = 1;
  std::int64_t first = 0;  // of the columns that it adds to, if it has fewer than the first term
};

// Their sum with the bias, which may be undefined, rounded once to the dtype. Autograd does not see it.
at::Tensor summed_products(const std::vector<Factors>& terms, const at::Tensor& bias, at::ScalarType dtype);

inline at::Tensor fp32_product(const at::Tensor& left, const at::Tensor& right) {
  return summed_products({{left, right}}, {}, at::kFloat);
}

// Adds them to a matrix of the type in which they are computed, which it overwrites, and then rounds that.
at::Tensor with_products(const at::Tensor& sum, const std::vector<Factors>& terms, at::ScalarType dtype);

}  // namespace halftune
