#include "nn/tensor_io.h"

#include <ATen/ATen.h>

#include <cstring>

#include "base/error.h"

namespace halftune {
namespace {

constexpr std::array<std::pair<std::string_view, at::ScalarType>, 9> stored_dtypes = {{
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"F32", at::kFloat},
    {"F64", at::kDouble},
    {"F8_E4M3", at::kFloat8_e4m3fn},
    {"F8_E5M2", at::kFloat8_e5m2},
    {"I64", at::kLong},
    {"I8", at::kChar},
    {"U8", at::kByte},
}};

// ConvRot's: a Kronecker power of one 4x4 Hadamard matrix. It is its own inverse.
at::Tensor hadamard_matrix(std::int64_t side) {
  const at::Tensor four = 0.5 - at::eye(4).flip(1);
  at::Tensor matrix = four;
  while (matrix.size(0) < side) matrix = at::kron(matrix, four);
  return matrix;
}

at::Tensor scaled_weight(const at::Tensor& values, const WeightScale& scale) {
  Shape by_row(values.dim(), 1);
  by_row.front() = std::ssize(scale.factors);
  at::Tensor weight = values.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  weight.mul_(at::tensor(scale.factors, at::kDouble).to(at::kFloat).view(by_row));
  if (scale.rotation_group == 0) return weight;
  return at::mm(weight.reshape({-1, scale.rotation_group}), hadamard_matrix(scale.rotation_group))
      .view(values.sizes());
}

}  // namespace

at::Tensor view_of(const StoredTensor& stored) {
  const auto* known = std::ranges::find(stored_dtypes, stored.dtype, [](const auto& at) { return at.first; });
  if (known == stored_dtypes.end()) {
    throw InputError("tensors of type ", stored.dtype, " cannot be used. Use fp16, bf16 or fp32 weights.");
  }
  const at::ScalarType dtype = known->second;
  const Shape shape = stored.transposed ? Shape{stored.shape[1], stored.shape[0]} : stored.shape;
  at::Tensor tensor;
  if (reinterpret_cast<std::uintptr_t>(stored.bytes.data()) % at::elementSize(dtype) == 0) {
    const auto keep_mapped = [file = stored.file](void*) {};
    tensor = at::from_blob(const_cast<std::byte*>(stored.bytes.data()), shape, keep_mapped, at::dtype(dtype));
  } else {
    tensor = at::empty(shape, dtype);
    std::memcpy(tensor.data_ptr(), stored.bytes.data(), stored.bytes.size());
  }
  if (stored.scale) tensor = scaled_weight(tensor, *stored.scale);
  return stored.transposed ? tensor.t() : tensor;
}

std::string stored_dtype(at::ScalarType dtype) {
  const auto* known = std::ranges::find(stored_dtypes, dtype, [](const auto& at) { return at.second; });
  TORCH_CHECK(known != stored_dtypes.end(), "cannot store the type ", dtype);
  return std::string(known->first);
}

TensorTable stored_view_of(const NamedTensors& tensors) {
  TensorTable table;
  for (const auto& [name, tensor] : tensors) {
    TORCH_CHECK(tensor.is_cpu() && tensor.is_contiguous(), "cannot store ", name);
    table[name] = {stored_dtype(tensor.scalar_type()), tensor.sizes().vec(),
                   Bytes(static_cast<const std::byte*>(tensor.const_data_ptr()), tensor.nbytes())};
  }
  return table;
}

NamedTensors on_host(const NamedTensors& tensors) {
  NamedTensors result;
  for (const auto& [name, tensor] : tensors) result[name] = tensor.detach().cpu().contiguous();
  return result;
}

}  // namespace halftune
