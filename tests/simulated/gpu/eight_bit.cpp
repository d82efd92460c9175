// The two eight-bit products, with what CUDA demands of their operands.
#include <ATen/ATen.h>

#include "tests/simulated/gpu/dry_run.h"
#include "tests/simulated/gpu/memory.h"
#include "tests/simulated/gpu/queue.h"

namespace simulated {
namespace {

bool is_aligned_on_gpu(const at::Tensor& tensor) {
  return tensor.is_privateuseone() && tensor.storage_offset() * tensor.element_size() % 16 == 0;
}

// Other layouts work on only some GPUs.
void require_eight_bit_operands(const at::Tensor& left, const at::Tensor& right, at::ScalarType dtype,
                                std::int64_t multiple) {
  TORCH_CHECK(left.dim() == 2 && right.dim() == 2 && left.size(1) == right.size(0),
              "The shapes cannot be multiplied");
  TORCH_CHECK(left.scalar_type() == dtype && right.scalar_type() == dtype, "Expected matrices of ", dtype);
  TORCH_CHECK(right.size(0) % multiple == 0 && right.size(1) % multiple == 0,
              "mat2 shape must be divisible by ", multiple);
  TORCH_CHECK(left.is_contiguous() && right.t().is_contiguous(),
              "Only multiplication of row-major and column-major matrices is supported by cuBLASLt");
  TORCH_CHECK(is_aligned_on_gpu(left) && is_aligned_on_gpu(right), "CUBLAS_STATUS_NOT_SUPPORTED");
}

at::Tensor exact_sums(const at::Tensor& left, const at::Tensor& right) {
  return host_view(left).to(at::kDouble).mm(host_view(right).to(at::kDouble));
}

at::Tensor multiply_int8(const at::Tensor& left, const at::Tensor& right) {
  require_eight_bit_operands(left, right, at::kChar, 8);
  TORCH_CHECK(left.size(0) > 16, "self.size(0) needs to be greater than 16, but got ", left.size(0));
  if (stays_blank(left) || stays_blank(right)) return left.new_zeros({left.size(0), right.size(1)}, at::kInt);
  return adopted(exact_sums(left, right).to(at::kInt));
}

at::Tensor multiply_fp8(const at::Tensor& left, const at::Tensor& right, const at::Tensor& left_scale,
                        const at::Tensor& right_scale, const std::optional<at::Tensor>& bias,
                        const std::optional<at::Tensor>& result_scale, std::optional<at::ScalarType> dtype,
                        bool /*fast_sums*/) {
  require_eight_bit_operands(left, right, at::kFloat8_e4m3fn, 16);
  for (const at::Tensor& scale : {left_scale, right_scale})
    TORCH_CHECK(scale.scalar_type() == at::kFloat && scale.is_contiguous() && is_aligned_on_gpu(scale),
                "Invalid scale");
  TORCH_CHECK(
      (left_scale.numel() == 1 && right_scale.numel() == 1) ||
          (left_scale.sizes().equals({left.size(0), 1}) && right_scale.sizes().equals({1, right.size(1)})),
      "Invalid scaling configuration");
  TORCH_CHECK(dtype == at::kBFloat16 && !result_scale, "Only a result in bf16 is simulated");
  TORCH_CHECK(
      !bias || (bias->scalar_type() == dtype && bias->numel() == right.size(1) && is_aligned_on_gpu(*bias)),
      "Bias must be BFloat16, with a value for each column");
  if (stays_blank(left) || stays_blank(right))
    return left.new_zeros({left.size(0), right.size(1)}, at::kBFloat16);
  const at::Tensor sums = exact_sums(left, right) * host_view(left_scale) * host_view(right_scale);
  return adopted((bias ? sums + host_view(*bias) : sums).to(at::kBFloat16));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("_int_mm", queued<&multiply_int8, 1>());
  library.impl("_scaled_mm", queued<&multiply_fp8, 1>());
}

}  // namespace simulated
