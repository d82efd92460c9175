#include "device/transfer.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include "device/graphs.h"

namespace halftune {
namespace {

bool is_gpu(at::Device device) { return !device.is_cpu() && !device.is_meta(); }

void refuse_while_capturing() {
  TORCH_CHECK(!is_capturing(), "A graph would keep one step's values from the host");
}

}  // namespace

at::Tensor pinned_like(const at::Tensor& tensor) {
  const at::TensorOptions options = tensor.options().device(at::kCPU);
  try {
    return at::empty_like(tensor, options.pinned_memory(true));
  } catch (const c10::Error&) {
    return at::empty_like(tensor, options);
  }
}

// LibTorch reuses a pinned block only once the copies from it have ended.
at::Tensor uploaded(const at::Tensor& tensor, at::Device device) {
  if (!tensor.is_cpu() || !is_gpu(device)) return tensor.to(device);
  refuse_while_capturing();
  const at::Tensor pinned = pinned_like(tensor).copy_(tensor);
  return pinned.to(device, pinned.scalar_type(), /*non_blocking=*/true);
}

void upload_into(const at::Tensor& target, const at::Tensor& source) {
  const bool crosses = source.is_cpu() && is_gpu(target.device());
  if (crosses) refuse_while_capturing();
  target.copy_(crosses ? pinned_like(target).copy_(source) : source, /*non_blocking=*/true);
}

Readback::Readback(at::IntArrayRef shape, at::ScalarType dtype, at::Device device)
    : values_(at::zeros(shape, dtype)) {
  if (is_gpu(device)) values_ = pinned_like(values_).zero_();
}

void Readback::request(const at::Tensor& values) {
  values_.copy_(values, /*non_blocking=*/true);
  if (!is_gpu(values.device())) return;
  arrival_.emplace(values.device().type()).record(at::accelerator::getCurrentStream(values.device().index()));
}

const at::Tensor& Readback::values() const {
  if (arrival_ && !arrival_->query()) arrival_->synchronize();
  return values_;
}

}  // namespace halftune
