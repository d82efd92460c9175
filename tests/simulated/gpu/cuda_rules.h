#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

// What CUDA would make of a call: whether it refuses it, and whether the host waits for it.
namespace simulated {

// Without its namespace, overload and in-place mark: "addmm" for aten::addmm_.
std::string_view plain_name(const c10::OperatorHandle& operation);

bool is_written(const c10::Argument& argument);

// The defined tensors in a value, which may be a list.
std::vector<at::Tensor> tensors_in(const c10::IValue& value);

// The same value, with each of those changed.
c10::IValue with_tensors(const c10::IValue& value,
                         const std::function<at::Tensor(const at::Tensor&)>& change);

// About how many kernels CUDA takes for it.
int launches_of(const c10::OperatorHandle& operation, c10::ArrayRef<c10::IValue> arguments);
// Otherwise a _foreach_ operation launches a kernel for each tensor.
bool takes_lists_whole(c10::ArrayRef<c10::IValue> arguments);

void refuse_mixed_devices(const c10::OperatorHandle& operation, c10::ArrayRef<c10::IValue> arguments);
void note_waits(const c10::OperatorHandle& operation, c10::ArrayRef<c10::IValue> arguments);
void note_waits_of_copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking);

// Of its result, as cuDNN chooses.
at::MemoryFormat convolution_format(const at::Tensor& input, const at::Tensor& weight);

}  // namespace simulated
