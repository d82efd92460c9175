#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/parallel.h"
#include "nn/cpu/stretch.h"
#include "nn/cuda/rows.h"
#include "nn/launch.h"
#include "nn/precision.h"

// What the norms and the other operations on rows share.
namespace halftune {

// Of a tensor that is [examples, rows, width], or has only the last of those axes. It may be undefined.
inline cuda::Rows rows_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const auto stride = [&](std::int64_t axis) {
    return tensor.dim() >= -axis && tensor.size(axis) > 1 ? tensor.stride(axis) : 0;
  };
  TORCH_CHECK(tensor.dim() <= 3 && (tensor.size(-1) == 1 || stride(-1) == 1),
              "A kernel needs contiguous rows");
  return {cuda::array_of(tensor), stride(-3), stride(-2)};
}

inline at::Tensor with_contiguous_rows(const at::Tensor& tensor) {
  return !tensor.defined() || tensor.stride(-1) == 1 ? tensor : tensor.contiguous();
}

inline std::int64_t examples_in(const at::Tensor& rows) { return rows.dim() == 3 ? rows.size(0) : 1; }

// Shares the rows along a tensor's last axis among the CPU's threads.
inline void for_stretches_of_rows(const at::Tensor& tensor, const std::function<void(Stretch)>& work) {
  const Stretch rows{0, tensor.numel() / tensor.size(-1)};
  const std::int64_t size = divided_up(1 << 15, tensor.size(-1));
  in_parallel(divided_up(rows.count, size), [&](std::int64_t index) { work(rows.piece(index, size)); });
}

// Where a kernel leaves its ChannelSums of those rows, and its grid.
struct ChunkedSums {
  explicit ChunkedSums(const at::Tensor& rows, bool planar = false) {
    constexpr std::int64_t enough_blocks = 1024;
    const std::int64_t pixels = rows.size(planar ? -1 : -2);
    const std::int64_t channels = rows.size(planar ? -2 : -1);
    const std::int64_t tiles =
        examples_in(rows) * (planar ? channels : divided_up(channels, cuda::ChannelSums::tile));
    const std::int64_t chunk = rounded_up(divided_up(pixels * tiles, enough_blocks), planar ? 4096 : 128);
    const std::int64_t chunks = divided_up(pixels, chunk);
    sums = rows.new_empty({examples_in(rows), chunks, 2, channels}, at::kFloat);
    arguments = {cuda::pointer_to<float>(sums), static_cast<int>(pixels),
                 static_cast<int>(channels),    static_cast<int>(std::min(chunk, pixels)),
                 static_cast<int>(chunks),      planar};
    grid = {.x = tiles * chunks, .threads = cuda::ChannelSums::threads};
  }

  at::Tensor sums;
  cuda::ChannelSums arguments{};
  cuda::Grid grid;
};

// Runs one of LibTorch's norms. Given fp32 parameters, the CPU's keep their statistics in fp32, not in the
// input's type. The gradients of parameters that train are sums over every pixel, and need the input in fp32
// too.
template <typename Normalise>
at::Tensor normalised(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                      const Normalise& normalise) {
  if (weight.requires_grad()) return normalise(input.to(at::kFloat), weight, bias).to(input.scalar_type());
  const at::ScalarType dtype = product_dtype(input.scalar_type(), input.device());
  return normalise(input, weight.to(dtype), bias.to(dtype));
}

// An autograd function takes no undefined tensor.
inline std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

template <typename Value>
struct Remembered : torch::CustomClassHolder {
  explicit Remembered(Value own) : value(std::move(own)) {}
  Value value;
};

// One value for the backward pass. It lives as long as the graph, so large tensors do not belong in it.
template <typename Value>
void remember(torch::autograd::AutogradContext* context, Value value) {
  context->saved_data["remembered"] =
      c10::IValue::make_capsule(c10::make_intrusive<Remembered<Value>>(std::move(value)));
}

template <typename Value>
Value& remembered(torch::autograd::AutogradContext* context) {
  return static_cast<Remembered<Value>&>(*context->saved_data["remembered"].toCapsule()).value;
}

}  // namespace halftune
