#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <functional>

#include "nn/pass_outline.h"

// The memory of a pass, found by running the real models on the meta device, where tensors have no values.
// Plain ATen calls are followed by themselves. An operation with a kernel or a backward pass of our own
// answers a meta operand with `traced`.
namespace halftune {

enum class TraceMode { training, inference };

// What `run` would allocate on the target. It loads the models whose weights count, and calls them with
// nothing recomputed. The adapter is made beforehand. Throws RunError for what it cannot account for.
PassOutline trace(at::Device target, TraceMode mode, const std::function<void()>& run);

bool is_tracing();

// The device to choose a kernel or a type for: during a trace, the meta device stands for its target.
at::Device target_of(at::Device device);

// What an operation takes beside its result, and beside the gradients of its inputs. Sizes are in bytes.
struct Cost {
  std::vector<at::Tensor> saved;     // of its inputs and its result, for the backward pass
  std::int64_t saved_privately = 0;  // what else it keeps until then
  std::int64_t forward_scratch = 0;
  std::int64_t backward_scratch = 0;
  double work = 0;  // of the forward pass's products, in floating-point operations
};

// Records the operation that gives `result`, a tensor that was made just now. Inputs may be undefined.
at::Tensor traced(at::Tensor result, const std::vector<at::Tensor>& inputs, const Cost& cost);

// Records work that keeps only its inputs and runs again in the backward pass, whatever the plan is.
std::vector<at::Tensor> traced_recomputation(const std::function<std::vector<at::Tensor>()>& work,
                                             const std::vector<at::Tensor>& inputs);

// Of multiplying each of the matrix's values by so many others, and summing.
inline double product_work(std::int64_t rows, const at::Tensor& matrix) {
  return 2 * static_cast<double>(rows) * static_cast<double>(matrix.numel());
}

// Of an fp32 tensor of that size.
inline std::int64_t wide_bytes(const at::Tensor& tensor) { return 4 * tensor.numel(); }

// Of the fp32 copy that a CPU computes with, if it needs one.
inline std::int64_t widened_bytes(const at::Tensor& tensor) {
  return target_of(tensor.device()).is_cpu() && tensor.element_size() < 4 ? wide_bytes(tensor) : 0;
}

// Outside a trace, these do nothing.

// What the frozen weight of that path takes from now on. It can be offloaded with `block`, if that is given.
void trace_weight(const std::string& path, std::int64_t bytes, std::string_view block = {});

// What has saved that tensor in this block has saved its sources instead, and makes it again.
void trace_remade(const at::Tensor& tensor, const std::vector<at::Tensor>& sources);

// What runs while it lives is that block.
class TracedBlock {
 public:
  explicit TracedBlock(const std::string& path);
  TracedBlock(const TracedBlock&) = delete;
  TracedBlock& operator=(const TracedBlock&) = delete;
  ~TracedBlock();
};

// The tensors that are made while it lives, such as weights, are no part of the pass.
struct Untraced {
  // LibTorch keeps this key, which comes before autograd, for other libraries.
  static constexpr c10::DispatchKey key = c10::DispatchKey::DeferredInit;
  c10::impl::ExcludeDispatchKeyGuard guard{key};
};

}  // namespace halftune
