#include "tests/simulated/gpu/cuda_rules.h"

#include <set>

#include "tests/simulated/gpu/ledger.h"
#include "tests/simulated/gpu/memory.h"

namespace simulated {
namespace {

bool indexes(std::string_view name) { return name == "index" || name == "_index_put_impl"; }

bool takes_host_scalars(const c10::OperatorHandle& operation) {
  static const std::set<std::string_view> others = {
      "fill", "masked_fill", "index_fill", "_index_put_impl", "floor_divide", "where"};
  return operation.hasTag(at::Tag::pointwise) || others.contains(plain_name(operation));
}

void note_waits_of_indices(std::string_view name, c10::ArrayRef<c10::IValue> arguments) {
  const std::vector<at::Tensor> indices = tensors_in(arguments[1]);
  // One mask and one number from the host are a masked_fill.
  const bool fills = name != "index" && indices.size() == 1 && arguments[2].toTensor().is_cpu();
  for (const at::Tensor& index : indices) {
    if (index.is_cpu()) {
      Ledger::get().note_wait("indices from the host");
    } else if (index.scalar_type() == at::kBool && !fills) {
      Ledger::get().note_wait("a mask as an index");
    }
  }
}

// Otherwise CUDA goes through a temporary on the host, which is not pinned.
bool is_one_transfer(const at::Tensor& from, const at::Tensor& to) {
  if (from.numel() != to.numel()) return false;
  if (from.is_contiguous() && to.is_contiguous()) return true;
  return from.is_non_overlapping_and_dense() && from.strides() == to.strides();
}

}  // namespace

std::string_view plain_name(const c10::OperatorHandle& operation) {
  std::string_view name = operation.operator_name().name;
  name.remove_prefix(name.rfind(':') + 1);
  if (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

std::vector<at::Tensor> tensors_in(const c10::IValue& value) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
    if (item.isTensor() && item.toTensor().defined()) tensors.push_back(item.toTensor());
  }
  return tensors;
}

void refuse_mixed_devices(const c10::OperatorHandle& operation, c10::ArrayRef<c10::IValue> arguments) {
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    const c10::Argument& argument = operation.schema().arguments()[place];
    TORCH_CHECK(!arguments[place].isGenerator(), "Expected a generator of ", gpu, " in ",
                operation.operator_name(), ", but found one of the cpu");
    if (place == 1 && indexes(plain_name(operation))) continue;
    for (const at::Tensor& tensor : tensors_in(arguments[place])) {
      if (tensor.is_privateuseone() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) continue;
      TORCH_CHECK(tensor.dim() == 0 && !is_written(argument) && takes_host_scalars(operation),
                  "Expected all tensors to be on the same device, but found ", gpu, " and ", tensor.device(),
                  " (the argument ", argument.name(), " of ", operation.operator_name(), ")");
    }
  }
}

void note_waits(const c10::OperatorHandle& operation, c10::ArrayRef<c10::IValue> arguments) {
  const std::string_view name = plain_name(operation);
  if (name == "_amp_foreach_non_finite_check_and_unscale") Ledger::get().note_unscaling();
  if (indexes(name)) {
    note_waits_of_indices(name, arguments);
  } else if (operation.hasTag(at::Tag::data_dependent_output) ||
             operation.hasTag(at::Tag::dynamic_output_shape)) {
    const bool size_is_given = name == "repeat_interleave" && !arguments.back().isNone();
    if (!size_is_given) Ledger::get().note_wait(name == "_local_scalar_dense" ? "item" : std::string(name));
  }
}

void note_waits_of_copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (from.device() == to.device() || to.numel() == 0) return;
  const at::Tensor& host = from.is_cpu() ? from : to;
  if (non_blocking && is_pinned(host.const_data_ptr()) && is_one_transfer(from, to)) return;
  Ledger::get().note_wait(from.is_cpu() ? "copy from the host" : "copy to the host");
}

at::MemoryFormat convolution_format(const at::Tensor& input, const at::Tensor& weight) {
  const at::MemoryFormat format = input.suggest_memory_format();
  return format != at::MemoryFormat::Contiguous ? format : weight.suggest_memory_format();
}

}  // namespace simulated
