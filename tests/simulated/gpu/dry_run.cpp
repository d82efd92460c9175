#include "tests/simulated/gpu/dry_run.h"

#include <ATen/ATen.h>
#include <ATen/native/ConvUtils.h>
#include <sys/mman.h>

#include <algorithm>

#include "tests/simulated/gpu/cuda_rules.h"
#include "tests/simulated/gpu/memory.h"

namespace simulated {
namespace {

struct Mapping {
  explicit Mapping(std::size_t size)
      : bytes(size),
        start(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                     0)) {
    TORCH_CHECK(start != MAP_FAILED, "The simulated GPU has no addresses left");
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { ::munmap(start, bytes); }

  std::size_t bytes;
  void* start;
};

// With each tensor replaced.
c10::IValue mapped(const c10::IValue& value, at::Device from, at::Device to) {
  if (value.isDevice()) return to;
  return with_tensors(value, [&](const at::Tensor& tensor) {
    if (tensor.device().type() != from.type()) return tensor;
    return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(to));
  });
}

// On the meta device, which has no kernels for some of the slowest operations. Empty if they cannot be told.
std::vector<c10::IValue> shapes_of_results(const c10::OperatorHandle& operation,
                                           std::vector<c10::IValue> stack) {
  for (c10::IValue& argument : stack) argument = mapped(argument, gpu, at::kMeta);
  const std::string_view name = plain_name(operation);
  if (name == "index_select" && stack[0].toTensor().dim() > 0) {
    std::vector<std::int64_t> shape = stack[0].toTensor().sizes().vec();
    shape[at::maybe_wrap_dim(stack[1].toInt(), std::ssize(shape))] = stack[2].toTensor().numel();
    return {stack[0].toTensor().new_empty(shape)};
  }
  if (name == "convolution" && !stack[6].toBool()) {
    const auto& [input, weight] = std::tie(stack[0].toTensor(), stack[1].toTensor());
    // One number stands for every axis.
    const auto by_axis = [&, axes = input.dim() - 2](std::size_t place) {
      std::vector<std::int64_t> numbers = stack[place].toIntVector();
      numbers.resize(axes, numbers.front());
      return numbers;
    };
    const auto shape =
        at::native::conv_output_size(input.sizes(), weight.sizes(), by_axis(4), by_axis(3), by_axis(5));
    return {at::empty(shape, input.options(), convolution_format(input, weight))};
  }
  if (!operation.hasKernelForDispatchKey(c10::DispatchKey::Meta)) return {};
  operation.callBoxed(stack);
  return stack;
}

bool holds_blanks(const c10::IValue& value) { return std::ranges::any_of(tensors_in(value), stays_blank); }

}  // namespace

bool is_dry_run() {
  static const bool dry = std::getenv("SIMULATED_GPU_DRY") != nullptr;
  return dry && !Ledger::get().is_on_trial;
}

// Masks are computed, so that zeros are seen to be finite.
bool stays_blank(const at::Tensor& tensor) {
  return is_dry_run() && tensor.numel() >= 4096 && tensor.scalar_type() != at::kBool;
}

c10::Storage blank_storage(std::size_t bytes) {
  auto* mapping = new Mapping(bytes);
  const auto unmap = [](void* own) { delete static_cast<Mapping*>(own); };
  return {c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(mapping->start, mapping, unmap, at::kCPU)};
}

std::optional<std::vector<c10::IValue>> blank_results(const c10::OperatorHandle& operation,
                                                      const std::vector<c10::IValue>& arguments) {
  if (!is_dry_run() || plain_name(operation).starts_with("resize")) return std::nullopt;
  std::vector<c10::IValue> results;
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    if (is_written(operation.schema().arguments()[place])) results.push_back(arguments[place]);
  }
  const bool in_place = !results.empty();
  if (!in_place) results = shapes_of_results(operation, arguments);
  if (std::ranges::none_of(results, holds_blanks)) return std::nullopt;
  if (in_place) results.resize(operation.schema().returns().size());
  for (c10::IValue& result : results) result = mapped(result, at::kMeta, gpu);
  return results;
}

}  // namespace simulated
