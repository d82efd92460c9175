#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <optional>

// Copies between the host and a GPU that the host does not wait for, so that it stays ahead of the GPU.
namespace halftune {

// Uninitialised and on the CPU. A system may allow little pinned memory, as WSL does, and then this is
// ordinary memory, whose copies are slower and as right.
at::Tensor pinned_like(const at::Tensor& tensor);

// The tensor on that device, by way of pinned memory. The host may change or free its own at once.
at::Tensor uploaded(const at::Tensor& tensor, at::Device device);

// Likewise, into a tensor of that shape and dtype that is already there. The source may be on the device too.
void upload_into(const at::Tensor& target, const at::Tensor& source);

// Values that a device computes now and the host needs later. They start as zeros.
class Readback {
 public:
  Readback(at::IntArrayRef shape, at::ScalarType dtype, at::Device device);

  void request(const at::Tensor& values);
  bool has_arrived() const { return !arrival_ || arrival_->query(); }
  // Always the same host tensor. Waits only if nothing has waited for the device since the request.
  const at::Tensor& values() const;

 private:
  at::Tensor values_;
  std::optional<c10::Event> arrival_;
};

}  // namespace halftune
