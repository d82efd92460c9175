#include "nn/trace.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/library.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/error.h"
#include "nn/block.h"
#include "nn/cpu/stretch.h"

namespace halftune {
namespace {

// How many floating-point operations take as long as making a byte of a result.
constexpr double work_per_host_byte = 20;
constexpr double work_per_device_byte = 200;

// A GPU's allocator gives multiples of this, which tells on biases and norms.
constexpr std::int64_t allocation_unit = 512;

struct Trace {
  at::Device target;
  PassOutline outline;
  std::map<std::string, std::pair<std::int64_t, std::string>> weights;  // bytes and block, by path
  std::set<const c10::StorageImpl*> trainables;                         // that have been met
};

thread_local std::shared_ptr<Trace> current_trace;

void record_into(std::shared_ptr<Trace> trace, const std::function<void()>& run) {
  const auto end = c10::make_scope_exit(
      [earlier = std::exchange(current_trace, std::move(trace))] { current_trace = earlier; });
  run();
}

// Owned by a result's storage, so views cost nothing, and the last of them to go releases it.
struct TracedStorage {
  std::shared_ptr<Trace> trace;
  std::size_t operation;

  static void release(void* context) {
    const std::unique_ptr<TracedStorage> storage(static_cast<TracedStorage*>(context));
    storage->trace->outline.operations.back().released.push_back(storage->operation);
  }
};

// Unset for a weight, a trainable or a tensor on the host.
std::optional<std::size_t> maker_of(const at::Tensor& tensor) {
  const auto* storage = tensor.storage().data_ptr().cast_context<TracedStorage>(&TracedStorage::release);
  return storage != nullptr && storage->trace == current_trace ? std::optional(storage->operation)
                                                               : std::nullopt;
}

double work_of_bytes(std::int64_t bytes) {
  return static_cast<double>(bytes) *
         (current_trace->target.is_cpu() ? work_per_host_byte : work_per_device_byte);
}

bool any_needs_gradient(const Tensors& tensors) {
  return at::GradMode::is_enabled() && torch::autograd::any_variable_requires_grad(tensors);
}

void connect(PassOutline::Operation& operation, const Tensors& inputs) {
  Trace& trace = *current_trace;
  operation.inputs.clear();
  for (const at::Tensor& input : inputs) {
    if (!input.defined()) continue;
    const bool wants_gradient = operation.needs_gradient && input.requires_grad();
    if (const auto maker = maker_of(input)) {
      if (wants_gradient && !trace.outline.operations[*maker].needs_gradient) {
        throw RunError("the memory forecast cannot follow ",
                       input.grad_fn() ? input.grad_fn()->name() : "a trainable that is made in the pass",
                       ", which does not state its cost.");
      }
      operation.inputs.push_back(*maker);
    } else if (wants_gradient && trace.trainables.insert(input.storage().unsafeGetStorageImpl()).second) {
      operation.trainables += static_cast<std::int64_t>(input.storage().nbytes());
    }
  }
}

// An operation in place makes nothing, but may still save tensors and pass on gradients.
void record_result(const at::Tensor& result, const Tensors& inputs, bool needs_gradient) {
  std::vector<PassOutline::Operation>& operations = current_trace->outline.operations;
  PassOutline::Operation operation{.needs_gradient = needs_gradient};
  const auto bytes = static_cast<std::int64_t>(result.storage().nbytes());
  if (const auto maker = maker_of(result)) {
    operations[*maker].output = bytes;
    operations[*maker].needs_gradient |= operation.needs_gradient;
  } else {
    operation.output = bytes;
    result.storage().set_data_ptr_noswap(
        {nullptr, new TracedStorage{current_trace, operations.size()}, &TracedStorage::release, at::kMeta});
  }
  operation.work = work_of_bytes(bytes);
  connect(operation, inputs);
  operations.push_back(std::move(operation));
}

// Autograd does not tell what it has saved, but it can be made to let go: those lose a reference, and any
// copy that it made for itself is released. After that only the model's code holds a tensor.
void record_saved(torch::autograd::Node& node, const Tensors& operands) {
  const auto references = [](const at::Tensor& tensor) {
    return tensor.use_count() + tensor.storage().use_count();
  };
  std::vector<std::size_t> before(operands.size());
  std::ranges::transform(operands, before.begin(), references);
  node.release_variables();
  PassOutline::Operation& operation = current_trace->outline.operations.back();
  operation.saved = operation.released;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const auto maker = maker_of(operands[index]);
    if (maker && references(operands[index]) < before[index]) operation.saved.push_back(*maker);
  }
}

Tensors meta_tensors_in(c10::ArrayRef<c10::IValue> values) {
  Tensors tensors;
  const auto add = [&](const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().is_meta()) tensors.push_back(value.toTensor());
  };
  for (const c10::IValue& value : values) {
    add(value);
    if (value.isList()) std::ranges::for_each(value.toListRef(), add);
  }
  return tensors;
}

void call_kernel(const c10::OperatorHandle& operation, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  try {
    operation.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, Untraced::key),
                              stack);
  } catch (const c10::NotImplementedError&) {
    throw RunError("the memory forecast cannot follow ", operation.operator_name(), " without values.");
  }
}

// Every ATen call of a trace comes here first.
void follow_call(const c10::OperatorHandle& operation, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  // It is made of other calls, which come here in their turn.
  if (operation.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd))
    return call_kernel(operation, keys, stack);
  const c10::FunctionSchema& schema = operation.schema();
  const bool in_place = schema.is_mutable();
  // Before it works in place, autograd may copy the operand.
  std::optional<Untraced> whole;
  if (!in_place) whole.emplace();
  const bool views = !in_place && !schema.returns().empty() && schema.returns()[0].alias_info() != nullptr;
  if (views) return call_kernel(operation, keys, stack);

  Tensors operands = meta_tensors_in(torch::jit::last(*stack, schema.arguments().size()));
  call_kernel(operation, keys, stack);
  const Tensors results = meta_tensors_in(torch::jit::last(*stack, schema.returns().size()));
  const bool needs_gradient = any_needs_gradient(results);
  for (const at::Tensor& result : results) {
    const auto is_base = [&](const at::Tensor& operand) { return result.is_alias_of(operand); };
    // A few views, such as _unsafe_view, do not say that they are.
    if (!in_place && std::ranges::any_of(operands, is_base)) return;
    record_result(result, operands, needs_gradient);
  }
  if (!needs_gradient || !results[0].grad_fn()) return;
  operands.insert(operands.end(), results.begin(), results.end());
  // The history of a view that was changed in place is kept by its base.
  record_saved(*(in_place && results[0].is_view() ? results[0]._base() : results[0]).grad_fn(), operands);
}

// Of an operation on each element, whose last argument takes the result.
void shape_elementwise(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  const at::Tensor result = torch::jit::pop(*stack).toTensor();
  const std::size_t operands = operation.schema().arguments().size() - 1;
  result.resize_(at::broadcast_tensors(meta_tensors_in(torch::jit::last(*stack, operands))).front().sizes());
  torch::jit::drop(*stack, operands);
  stack->emplace_back(result);
}

// LibTorch leaves the shapes of these to its Python half. For any other that it lacks, add a line.
TORCH_LIBRARY_IMPL(aten, Meta, library) {
  using at::IntArrayRef;
  using at::Tensor;
  for (const char* name : {"abs.out", "complex.out", "logical_and.out", "logical_not.out", "logical_or.out",
                           "nan_to_num.out", "polar.out"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&shape_elementwise>());
  library.impl("index_select", [](const Tensor& source, std::int64_t axis, const Tensor& index) {
    std::vector<std::int64_t> shape = source.sizes().vec();
    shape[at::maybe_wrap_dim(axis, source.dim())] = index.numel();
    return source.new_empty(shape);
  });
  library.impl("take",
               [](const Tensor& source, const Tensor& index) { return source.new_empty(index.sizes()); });
  library.impl("where.self",
               [](const Tensor& mask, const Tensor& one, const Tensor& other) { return one * other * mask; });
  library.impl("relu", [](const Tensor& input) { return at::empty_like(input); });
  library.impl("flip", [](const Tensor& input, IntArrayRef) { return at::empty_like(input); });
  library.impl("roll", [](const Tensor& input, IntArrayRef, IntArrayRef) { return at::empty_like(input); });
}

TORCH_LIBRARY_IMPL(_, DeferredInit, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&follow_call>());
}

}  // namespace

PassOutline trace(at::Device target, TraceMode mode, const std::function<void()>& run) {
  const auto recorded = std::make_shared<Trace>(Trace{target});
  const at::AutoGradMode gradients(mode == TraceMode::training);
  const c10::impl::IncludeDispatchKeyGuard following(Untraced::key);
  record_into(recorded, run);
  PassOutline outline = recorded->outline;
  std::map<std::string, std::int64_t> offloadable;
  for (const auto& [path, weight] : recorded->weights) {
    outline.weights += weight.first;
    offloadable[weight.second] += weight.first;
  }
  for (std::set<std::string> met; PassOutline::Block & block : outline.blocks) {
    block.weights = offloadable[block.path];
    block.again = !met.insert(block.path).second;
  }
  return outline;
}

bool is_tracing() { return current_trace != nullptr; }

at::Device target_of(at::Device device) {
  return device.is_meta() && current_trace ? current_trace->target : device;
}

at::Tensor traced(at::Tensor result, const std::vector<at::Tensor>& inputs, const Cost& cost) {
  TORCH_CHECK(current_trace, "a layer was given a tensor with no values");
  PassOutline::Operation& operation = current_trace->outline.operations[maker_of(result).value()];
  operation.needs_gradient = any_needs_gradient(inputs);
  operation.forward_scratch = cost.forward_scratch;
  operation.work += cost.work + work_of_bytes(cost.forward_scratch);
  connect(operation, inputs);
  if (!operation.needs_gradient) return result;
  operation.saved_privately = cost.saved_privately;
  operation.backward_scratch = cost.backward_scratch;
  for (const at::Tensor& tensor : cost.saved) {
    if (const auto maker = tensor.defined() ? maker_of(tensor) : std::nullopt)
      operation.saved.push_back(*maker);
  }
  torch::autograd::create_gradient_edge(
      result, std::make_shared<torch::autograd::Error>("a trace has no backward pass"));
  return result;
}

// The work has a trace of its own, whose peaks become the scratch of one operation.
Tensors traced_recomputation(const std::function<Tensors()>& work, const Tensors& inputs) {
  if (!at::GradMode::is_enabled()) return work();
  const std::shared_ptr<Trace> outer = current_trace;
  const auto inner =
      std::make_shared<Trace>(Trace{.target = outer->target, .trainables = std::move(outer->trainables)});
  // Their gradients are the outer trace's to count.
  for (const at::Tensor& input : inputs) inner->trainables.insert(input.storage().unsafeGetStorageImpl());
  Tensors outputs;
  record_into(inner, [&] { outputs = work(); });
  outer->trainables = std::move(inner->trainables);
  for (const auto& [path, weight] : inner->weights) outer->weights[path] = weight;

  Cost cost{.saved = inputs, .backward_scratch = peak_bytes(inner->outline, {}, {})};
  std::int64_t trainables = 0;
  for (PassOutline::Operation& operation : inner->outline.operations) {
    cost.work += operation.work;
    trainables += operation.trainables;
    operation.needs_gradient = false;
  }
  cost.backward_scratch -= trainables;
  cost.forward_scratch = peak_bytes(inner->outline, {}, {});
  for (const at::Tensor& output : outputs) cost.forward_scratch -= output.numel() * output.element_size();
  Tensors sources = inputs;
  sources.push_back(at::empty({0}).set_requires_grad(any_needs_gradient(outputs)));
  for (at::Tensor& output : outputs)
    output = traced(at::empty_like(output), sources, &output == &outputs.back() ? cost : Cost());
  outer->outline.operations.back().trainables += trainables;
  return outputs;
}

void trace_weight(const std::string& path, std::int64_t bytes, std::string_view block) {
  if (current_trace) current_trace->weights[path] = {rounded_up(bytes, allocation_unit), std::string(block)};
}

void trace_remade(const at::Tensor& tensor, const std::vector<at::Tensor>& sources) {
  const std::optional<std::size_t> own = current_trace ? maker_of(tensor) : std::nullopt;
  if (!own) return;
  std::vector<PassOutline::Operation>& operations = current_trace->outline.operations;
  for (PassOutline::Operation& operation : std::span(operations).subspan(*own)) {
    if (std::erase(operation.saved, *own) == 0) continue;
    operation.backward_scratch += operations[*own].output;
    for (const at::Tensor& source : sources) {
      if (const auto maker = source.defined() ? maker_of(source) : std::nullopt)
        operation.saved.push_back(*maker);
    }
  }
}

TracedBlock::TracedBlock(const std::string& path) {
  if (current_trace)
    current_trace->outline.blocks.push_back({path, current_trace->outline.operations.size()});
}

TracedBlock::~TracedBlock() {
  if (current_trace) current_trace->outline.blocks.back().end = current_trace->outline.operations.size();
}

}  // namespace halftune
