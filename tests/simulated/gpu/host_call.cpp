#include "tests/simulated/gpu/host_call.h"

#include <ATen/ATen.h>

#include <map>
#include <set>

#include "tests/simulated/gpu/cuda_rules.h"
#include "tests/simulated/gpu/dry_run.h"
#include "tests/simulated/gpu/memory.h"

namespace simulated {
namespace {

// A GPU accumulates these in fp32, and refuses operands of different dtypes.
bool computes_in_fp32(std::string_view name) {
  static const std::set<std::string_view> names = {"mm",
                                                   "addmm",
                                                   "bmm",
                                                   "baddbmm",
                                                   "addmv",
                                                   "dot",
                                                   "convolution",
                                                   "convolution_backward",
                                                   "native_layer_norm",
                                                   "native_layer_norm_backward",
                                                   "native_group_norm",
                                                   "native_group_norm_backward"};
  return names.contains(name);
}

// CUDA keeps a layer norm's statistics in fp32.
bool is_statistic(std::string_view name, const c10::Argument& argument) {
  return name == "native_layer_norm_backward" && (argument.name() == "mean" || argument.name() == "rstd");
}

class HostCall {
 public:
  HostCall(const c10::OperatorHandle& operation, std::vector<c10::IValue> arguments)
      : operation_(operation),
        name_(plain_name(operation)),
        declared_(operation.schema().arguments()),
        arguments_(std::move(arguments)) {
    if (computes_in_fp32(name_)) narrow_ = half_dtype();
  }

  std::vector<c10::IValue> run() {
    std::vector<c10::IValue> on_host;
    on_host.reserve(arguments_.size());
    for (const c10::IValue& argument : arguments_) on_host.push_back(for_host(argument));
    std::vector<c10::IValue> results = on_host;
    operation_.callBoxed(results);
    for (std::size_t place = 0; place < arguments_.size(); ++place) {
      if (!is_written(declared_[place])) continue;
      const std::vector<at::Tensor> written = tensors_in(on_host[place]);
      for (auto source = written.begin(); const at::Tensor& target : tensors_in(arguments_[place])) {
        write_back(*source++, target);
      }
    }
    for (std::size_t place = 0; place < results.size(); ++place) {
      const c10::Argument& result = operation_.schema().returns()[place];
      results[place] = is_written(result) ? argument_behind(result) : for_gpu(results[place], place);
    }
    return results;
  }

 private:
  std::optional<at::ScalarType> half_dtype() const {
    const at::ScalarType dtype = arguments_.front().toTensor().scalar_type();
    for (std::size_t place = 0; place < arguments_.size(); ++place) {
      for (const at::Tensor& tensor : tensors_in(arguments_[place])) {
        TORCH_CHECK(tensor.scalar_type() == dtype || is_statistic(name_, declared_[place]), "Expected ",
                    dtype, " but found ", tensor.scalar_type(), " (the argument ", declared_[place].name(),
                    " of ", operation_.operator_name(), ")");
      }
    }
    return c10::isReducedFloatingType(dtype) ? std::optional(dtype) : std::nullopt;
  }

  // Views of one storage share one on the host too, so that the kernels see where they overlap.
  at::Tensor view_of(const at::Tensor& tensor) {
    c10::Storage& storage = views_[tensor.storage().unsafeGetStorageImpl()];
    if (!storage) storage = host_view(tensor.storage());
    return laid_out_like(tensor, storage);
  }

  c10::IValue for_host(const c10::IValue& value) {
    if (value.isDevice()) return c10::Device(at::kCPU);
    return with_tensors(value, [&](const at::Tensor& tensor) {
      if (!tensor.is_privateuseone()) return tensor;
      return narrow_ ? view_of(tensor).to(at::kFloat) : view_of(tensor);
    });
  }

  void write_back(const at::Tensor& written, const at::Tensor& target) {
    if (narrow_) {
      view_of(target.resize_(written.sizes())).copy_(written);
      return;
    }
    if (written.storage().nbytes() != target.storage().nbytes()) {
      target.storage().set_data_ptr_noswap(adopted(written.storage()));
      target.storage().set_nbytes(written.storage().nbytes());
    }
    if (written.sizes() != target.sizes() || written.strides() != target.strides()) {
      target.unsafeGetTensorImpl()->set_sizes_and_strides(written.sizes(), written.strides());
    }
  }

  const c10::IValue& argument_behind(const c10::Argument& result) const {
    std::size_t place = 0;
    while (!is_written(declared_.at(place)) || *declared_[place].alias_info() != *result.alias_info())
      ++place;
    return arguments_[place];
  }

  c10::IValue for_gpu(const c10::IValue& value, std::size_t place) const {
    if (value.isTensorList()) {
      std::vector<at::Tensor> list = value.toTensorVector();
      for (at::Tensor& item : list) item = for_gpu(item, place).toTensor();
      return list;
    }
    if (!value.isTensor() || !value.toTensor().defined()) return value;
    at::Tensor tensor = value.toTensor();
    if (narrow_ && (name_ != "native_layer_norm" || place == 0)) tensor = tensor.to(*narrow_);
    if (name_.starts_with("convolution") && tensor.dim() == 4) {
      const std::size_t input = name_ == "convolution" ? 0 : 1;
      tensor = tensor.contiguous(
          convolution_format(arguments_[input].toTensor(), arguments_[input + 1].toTensor()));
    }
    if (stays_blank(tensor))
      return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(gpu));
    // A kernel may answer with its own input, whose bytes are only borrowed.
    const bool borrowed = tensor.storage().data_ptr().get_context() == nullptr;
    return adopted(borrowed ? tensor.clone() : tensor);
  }

  const c10::OperatorHandle& operation_;
  std::string_view name_;
  const std::vector<c10::Argument>& declared_;
  std::vector<c10::IValue> arguments_;
  std::optional<at::ScalarType> narrow_;
  std::map<const c10::StorageImpl*, c10::Storage> views_;
};

}  // namespace

void call_on_host(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  std::vector<c10::IValue> arguments = torch::jit::pop(*stack, operation.schema().arguments().size());
  refuse_mixed_devices(operation, arguments);
  note_waits(operation, arguments);
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  std::optional<std::vector<c10::IValue>> results = blank_results(operation, arguments);
  if (!results) results = HostCall(operation, std::move(arguments)).run();
  std::ranges::move(*results, std::back_inserter(*stack));
}

}  // namespace simulated
