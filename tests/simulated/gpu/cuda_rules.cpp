#include "tests/simulated/gpu/cuda_rules.h"

#include <map>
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

// It takes a matrix as it is if its rows or its columns are dense, and do not overlap.
int copies_for_cublas(const at::Tensor& matrix) {
  const auto is_dense = [&](int axis) {
    return matrix.stride(axis) == 1 && matrix.stride(1 - axis) >= matrix.size(axis);
  };
  return matrix.is_non_overlapping_and_dense() || is_dense(0) || is_dense(1) ? 0 : 1;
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

c10::IValue with_tensors(const c10::IValue& value,
                         const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor() && value.toTensor().defined()) return change(value.toTensor());
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(with_tensors(item, change));
  return list;
}

bool takes_lists_whole(c10::ArrayRef<c10::IValue> arguments) {
  const std::vector<at::Tensor> first = tensors_in(arguments[0]);
  const auto fits = [&](const at::Tensor& tensor, const at::Tensor& beside) {
    return tensor.is_privateuseone() && tensor.scalar_type() == first.front().scalar_type() &&
           tensor.is_non_overlapping_and_dense() && tensor.sizes() == beside.sizes() &&
           tensor.strides() == beside.strides();
  };
  return !first.empty() && std::ranges::all_of(arguments, [&](const c10::IValue& argument) {
    if (argument.isTensor()) return argument.toTensor().is_privateuseone();
    return !argument.isTensorList() || std::ranges::equal(tensors_in(argument), first, fits);
  });
}

int launches_of(const c10::OperatorHandle& operation, c10::ArrayRef<c10::IValue> arguments) {
  static const std::map<std::string_view, int> known = {{"resize", 0},
                                                        {"_local_scalar_dense", 0},
                                                        {"_fused_sdp_choice", 0},
                                                        {"convolution", 2},
                                                        {"convolution_backward", 2},
                                                        {"native_group_norm", 3},
                                                        {"native_group_norm_backward", 4}};
  const std::string_view name = plain_name(operation);
  if (const auto found = known.find(name); found != known.end()) return found->second;
  // A list travels in a kernel's arguments, which hold only so many tensors.
  const auto pieces = [&](int size) {
    return (static_cast<int>(tensors_in(arguments[0]).size()) + size - 1) / size;
  };
  if (name == "_fused_adamw") return pieces(36);
  if (name == "cat" || name.find("_foreach_") != std::string_view::npos) return pieces(64);
  if (name != "mm" && name != "addmm") return 1;
  const std::size_t left = name == "mm" ? 0 : 1;
  const at::Tensor& summand = arguments[0].toTensor();
  const bool in_place = is_written(operation.schema().arguments()[0]);
  // The summand is first copied to the result, unless it is that, or is a bias that cuBLASLt adds.
  const bool is_fused = summand.dim() == 1 && arguments[left].toTensor().size(0) > 1;
  const bool copies = name == "addmm" && !in_place && !is_fused && !arguments[0].is(arguments.back());
  return 1 + int{copies} + copies_for_cublas(arguments[left].toTensor()) +
         copies_for_cublas(arguments[left + 1].toTensor()) + (in_place ? 2 * copies_for_cublas(summand) : 0);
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
