#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "device/parallel.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/widening_product.h"
#include "nn/ops/products.h"
#include "nn/ops/vector_products.h"
#include "nn/precision.h"

namespace halftune {
namespace {

// Up to this width, a library spends more on packing the left matrix than on the product.
constexpr std::int64_t narrow_columns = 64;

at::Tensor widening_products(std::vector<Factors> terms, const at::Tensor& bias, at::ScalarType dtype) {
  const at::Tensor wide_bias = bias.defined() ? bias.to(at::kFloat).contiguous() : bias;
  at::Tensor result = at::empty({terms.front().left.size(0), terms.front().right.size(1)}, dtype);
  ProductSum sum{.bias = bias.defined() ? wide_bias.const_data_ptr<float>() : nullptr,
                 .rows = result.size(0),
                 .columns = result.size(1),
                 .result = result.mutable_data_ptr(),
                 .result_type = precision_of(dtype)};
  sum.in_pairs = terms.front().left.scalar_type() == at::kBFloat16;
  for (auto& [left, right, scale, first] : terms) {
    left = (scale == 1 ? left : left * scale).contiguous();
    if (sum.in_pairs) right = right.to(at::kBFloat16);
    if (sum.in_pairs && left.size(1) % 2 != 0) left = at::constant_pad_nd(left, {0, 1});
    if (right.stride(0) != 1 && right.stride(1) != 1) right = right.contiguous();
    const MatrixView view{right.const_data_ptr(), precision_of(right.scalar_type()), right.stride(0),
                          right.stride(1)};
    sum.terms.push_back({left.const_data_ptr(), view, right.size(0)});
  }
  const Tiling tiling = tiling_for(sum, at::get_num_threads());
  in_parallel(tiling.count, [&](std::int64_t tile) { compute_tile(sum, tiling, tile); });
  return result;
}

}  // namespace

at::Tensor summed_products(const std::vector<Factors>& terms, const at::Tensor& bias, at::ScalarType dtype) {
  if (at::Tensor sum = vector_products(terms, bias, dtype); sum.defined()) return sum;
  const Factors& first = terms.front();
  const at::ScalarType computed = first.left.scalar_type();
  const auto is_whole = [&](const Factors& term) { return term.right.size(1) == first.right.size(1); };
  const bool own_pays = computed == at::kBFloat16
                            ? paired_products_run()
                            : own_products_pay() && (first.right.scalar_type() != computed ||
                                                     first.right.size(1) <= narrow_columns);
  if (first.left.is_cpu() && std::ranges::all_of(terms, is_whole) && first.left.numel() > 0 && own_pays) {
    return widening_products(terms, bias, dtype);
  }
  // A thin product is bound by memory, so on a GPU it only writes the sum, and the large one reads it.
  const Factors& start = !first.left.is_cpu() && is_whole(terms.back()) ? terms.back() : first;
  const at::Tensor right = start.right.to(computed);
  const at::Tensor sum = bias.defined() ? at::addmm(bias.to(computed), start.left, right, 1, start.scale)
                                        : start.left.new_empty({start.left.size(0), right.size(1)})
                                              .addmm_(start.left, right, 0, start.scale);
  std::vector<Factors> rest = terms;
  rest.erase(rest.begin() + (&start - terms.data()));
  return with_products(sum, rest, dtype);
}

at::Tensor with_products(const at::Tensor& sum, const std::vector<Factors>& terms, at::ScalarType dtype) {
  for (const auto& [left, right, scale, first] : terms)
    sum.narrow(1, first, right.size(1)).addmm_(left, right.to(sum.scalar_type()), 1, scale);
  return sum.to(dtype);
}

}  // namespace halftune
