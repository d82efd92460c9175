#include "nn/tensor_io.h"

#include <ATen/ATen.h>

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "device/parallel.h"
#include "device/transfer.h"
#include "formats/ggml.h"
#include "formats/gguf.h"
#include "formats/tensor_file.h"
#include "nn/cpu/decoding.h"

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

// So many fp32 values stay in a core's cache.
constexpr std::int64_t values_in_cache = std::int64_t{1} << 16;

at::Tensor bytes_as_tensor(const StoredTensor& stored, Bytes bytes, at::IntArrayRef shape) {
  const auto* known = std::ranges::find(stored_dtypes, stored.dtype, [](const auto& at) { return at.first; });
  if (known == stored_dtypes.end()) {
    throw InputError("tensors of type ", stored.dtype, " cannot be used. Use fp16, bf16 or fp32 weights.");
  }
  const at::ScalarType dtype = known->second;
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % at::elementSize(dtype) == 0) {
    const auto keep_mapped = [file = stored.file](void*) {};
    return at::from_blob(const_cast<std::byte*>(bytes.data()), shape, keep_mapped, at::dtype(dtype));
  }
  at::Tensor copy = at::empty(shape, dtype);
  std::memcpy(copy.data_ptr(), bytes.data(), bytes.size());
  return copy;
}

at::Tensor decoded_blocks(const StoredTensor& stored, GgufBlock block, std::int64_t first,
                          std::int64_t count) {
  at::Tensor values = at::empty({count * block.values}, at::kFloat);
  ggml_dequantise(stored.dtype, stored.bytes.data() + first * block.bytes,
                  std::span(values.mutable_data_ptr<float>(), values.numel()));
  return values;
}

at::Tensor scaled_rows(const StoredTensor& stored, std::int64_t width, std::int64_t first,
                       std::int64_t count) {
  const std::int64_t row_bytes = std::ssize(stored.bytes) / stored.shape[0];
  const at::Tensor codes =
      bytes_as_tensor(stored, stored.bytes.subspan(first * row_bytes, count * row_bytes), {count, width});
  const at::Tensor rows = at::empty({count, width}, at::kFloat);
  const std::span values(rows.mutable_data_ptr<float>(), rows.numel());
  if (at::isFloat8Type(codes.scalar_type())) {
    // LibTorch converts these bit by bit.
    const at::Tensor levels = at::arange(256, at::kByte).view(codes.scalar_type()).to(at::kFloat);
    look_up_levels(static_cast<const std::uint8_t*>(codes.const_data_ptr()), levels.const_data_ptr<float>(),
                   values);
  } else {
    rows.copy_(codes);
  }
  const at::ArrayRef<double> factors = stored.scale->factors;
  rows.mul_(at::tensor(factors.size() == 1 ? factors : factors.slice(first, count), at::kDouble)
                .to(at::kFloat)
                .unsqueeze(1));
  if (stored.scale->rotation_group != 0) rotate_groups(values, stored.scale->rotation_group);
  return rows.view(-1);
}

// How many values are decoded together: a block, or a row.
std::int64_t decoding_unit(const StoredTensor& stored) {
  const std::optional<GgufBlock> block = gguf_block(stored.dtype);
  return block ? block->values : c10::multiply_integers(at::IntArrayRef(stored.shape).slice(1));
}

}  // namespace

at::Tensor decoded_values(const StoredTensor& stored, std::int64_t first, std::int64_t count) {
  const std::int64_t unit = decoding_unit(stored);
  const std::int64_t units = (first % unit + count + unit - 1) / unit;
  const std::optional<GgufBlock> block = gguf_block(stored.dtype);
  return (block ? decoded_blocks(stored, *block, first / unit, units)
                : scaled_rows(stored, unit, first / unit, units))
      .narrow(0, first % unit, count);
}

at::Tensor view_of(const StoredTensor& stored) {
  if (is_encoded(stored)) return view_of(stored, at::kFloat);
  if (!stored.transposed) return bytes_as_tensor(stored, stored.bytes, stored.shape);
  return bytes_as_tensor(stored, stored.bytes, {stored.shape[1], stored.shape[0]}).t();
}

at::Tensor view_of(const StoredTensor& stored, at::ScalarType dtype) {
  if (!is_encoded(stored)) return view_of(stored).to(dtype);
  const at::Tensor values = at::empty({c10::multiply_integers(stored.shape)}, dtype);
  if (values.numel() > 0) {
    const std::int64_t unit = decoding_unit(stored);
    const std::int64_t step = (values_in_cache + unit - 1) / unit * unit;
    in_parallel((values.numel() + step - 1) / step, [&](std::int64_t turn) {
      const at::Tensor part = values.slice(0, turn * step, (turn + 1) * step);
      part.copy_(decoded_values(stored, turn * step, part.numel()));
    });
  }
  return stored.transposed ? values.view({stored.shape[1], stored.shape[0]}).t() : values.view(stored.shape);
}

// The extremes show NaN too.
bool all_finite(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return true;
  const auto [least, most] = tensor.detach().aminmax();
  // One value, so that the host waits for a GPU once. Zero times an infinity is NaN.
  return std::isfinite(least.mul(0).add_(most).item<double>());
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

NamedTensors batched(const std::vector<NamedTensors>& examples) {
  NamedTensors batch;
  for (const auto& [name, first] : examples.front()) {
    std::vector<at::Tensor> parts;
    parts.reserve(examples.size());
    for (const NamedTensors& example : examples) parts.push_back(example.at(name));
    if (const auto away = std::ranges::find_if_not(parts, &at::Tensor::is_cpu); away != parts.end()) {
      for (const at::Device device = away->device(); at::Tensor & part : parts) part = uploaded(part, device);
    }
    batch[name] = at::cat(parts);
  }
  return batch;
}

NamedTensors on_host(const NamedTensors& tensors) {
  NamedTensors result;
  for (const auto& [name, tensor] : tensors) result[name] = tensor.detach().cpu().contiguous();
  return result;
}

}  // namespace halftune
