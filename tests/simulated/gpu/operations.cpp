// Gives the GPU a kernel for every operation that the CPU has one for, so that LibTorch decomposes no more
// of them than it does on CUDA.
#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <algorithm>

#include "tests/simulated/gpu/cuda_rules.h"
#include "tests/simulated/gpu/dry_run.h"
#include "tests/simulated/gpu/host_call.h"
#include "tests/simulated/gpu/memory.h"
#include "tests/simulated/gpu/queue.h"

namespace simulated {
namespace {

constexpr c10::DispatchKeySet gpu_keys(c10::DispatchKey::PrivateUse1);

at::Tensor make_empty(at::IntArrayRef shape, std::optional<at::ScalarType> dtype,
                      std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                      std::optional<bool> pinned, std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  return at::detail::empty_generic(shape, &gpu_allocator(), gpu_keys, c10::dtype_or_default(dtype), format);
}

at::Tensor make_strided(at::IntArrayRef shape, at::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                        std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                        std::optional<bool> pinned) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  return at::detail::empty_strided_generic(shape, strides, &gpu_allocator(), gpu_keys,
                                           c10::dtype_or_default(dtype));
}

at::Tensor copy_across(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  note_waits_of_copy(from, to, non_blocking);
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  if (to.is_cpu() || !stays_blank(to)) {
    host_view(to).copy_(host_view(from));
  } else if (from.is_cpu() && from.is_contiguous()) {
    // The pages of a mapped file still come into the host's memory.
    from.view(-1).view(at::kByte).slice(0, 0, std::nullopt, 4096).max();
  }
  return to;
}

void record_stream(at::Tensor& /*tensor*/, at::Stream /*stream*/) {}

// On CUDA, unlike the CPU, a group norm undoes channels-last.
at::Tensor planar_group_norm(const at::Tensor& input, std::int64_t groups,
                             const std::optional<at::Tensor>& weight, const std::optional<at::Tensor>& bias,
                             double epsilon, bool cudnn) {
  return at::native::group_norm(input.contiguous(), groups, weight, bias, epsilon, cudnn);
}

// The CPU's kernels for views never touch the data.
void make_view(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  operation.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

void queue_on_host(const c10::OperatorHandle& operation, Stack* stack) {
  const auto arguments = torch::jit::last(*stack, operation.schema().arguments().size());
  queue_operation(operation, stack, call_on_host, launches_of(operation, arguments));
}

void queue_for_each(const c10::OperatorHandle& operation, Stack* stack) {
  if (takes_lists_whole(torch::jit::last(*stack, operation.schema().arguments().size())))
    return queue_on_host(operation, stack);
  // LibTorch's loop over the tensors.
  operation.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

bool only_changes_the_view(const c10::OperatorHandle& operation) {
  return plain_name(operation) == "set" ||
         std::ranges::any_of(operation.schema().returns(), [](const c10::Argument& result) {
           return result.alias_info() != nullptr && !is_written(result);
         });
}

bool runs_on_host(const c10::OperatorHandle& operation) {
  const std::string_view name = plain_name(operation);
  if (name.ends_with("_for_cpu") || name.ends_with("_for_cpu_backward") || name.starts_with("mkldnn"))
    return false;
  return name == "convolution" || name == "convolution_backward" ||
         operation.hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", &make_empty);
  library.impl("empty_strided", &make_strided);
  library.impl("_copy_from", queued<&copy_across, 1>());
  library.impl("record_stream", &record_stream);
  library.impl("group_norm", &planar_group_norm);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto operation = c10::Dispatcher::singleton().findSchema(name);
    if (operation && name.name.starts_with("aten::_foreach_")) {
      library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<&queue_for_each>());
      continue;
    }
    if (!operation || !name.name.starts_with("aten::") || !runs_on_host(*operation) ||
        operation->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1)) {
      continue;
    }
    library.impl(c10::toString(name).c_str(),
                 only_changes_the_view(*operation)
                     ? torch::CppFunction::makeFromBoxedFunction<&make_view>()
                     : torch::CppFunction::makeFromBoxedFunction<&queue_on_host>());
  }
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { library.impl("group_norm", &planar_group_norm); }

}  // namespace simulated
