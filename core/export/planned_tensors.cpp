#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <span>

#include "base/error.h"
#include "export/writing.h"
#include "nn/precision.h"
#include "nn/storage/stand_ins.h"

namespace halftune {
namespace {

void require_finite_tensor(const std::string& name, const at::Tensor& tensor, const fs::path& path,
                           const std::string& remedy) {
  if (all_finite(tensor)) return;
  throw RunError(path.string(), ": was not written: ", name, " is not finite in ",
                 name_of(precision_of(tensor.scalar_type())), ". ", remedy);
}

}  // namespace

PlannedTensor planned(const at::Tensor& values, Precision dtype) {
  return {values.sizes().vec(), dtype_of(dtype), [values] { return whole_values(values); }};
}

void plan_tuned(PlannedTensors& tensors, const NamedTensors& values, Precision dtype, const fs::path& path) {
  for (const auto& [name, tensor] : values) {
    const auto own = tensors.find(name);
    if (own == tensors.end() || tensor.sizes() != own->second.shape) {
      throw RunError(path.string(), ": was not written: the model has no place for ", name, " of the shape ",
                     tensor.sizes(), ". Set model.path to the model that was tuned.");
    }
    own->second = planned(tensor, dtype);
  }
}

PlannedTensor planned(const StoredTensor& stored, std::optional<Precision> dtype) {
  Precision own = stored.dtype == "BF16" ? Precision::bf16 : Precision::fp16;
  if (stored.dtype == "F32" || stored.dtype == "F64") own = Precision::fp32;
  return {stored.shape, dtype_of(dtype.value_or(own)), [stored] {
            at::Tensor values = view_of(stored).clone(at::MemoryFormat::Contiguous);
            if (stored.file) stored.file->evict(stored.bytes);
            return values;
          }};
}

PlannedTensor planned_stack(std::vector<PlannedTensor> parts) {
  PlannedTensor stack = parts.front();
  for (const PlannedTensor& part : std::span(parts).subspan(1)) stack.shape[0] += part.shape[0];
  stack.values = [parts = std::move(parts)] {
    std::vector<at::Tensor> pieces;
    pieces.reserve(parts.size());
    for (const PlannedTensor& part : parts)
      pieces.push_back(part.values().cpu().to(parts.front().dtype).reshape(part.shape));
    return at::cat(pieces);
  };
  return stack;
}

PlannedTensors planned_under(const PlannedTensors& tensors, const std::string& prefix) {
  PlannedTensors part;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  return part;
}

std::int64_t planned_bytes(const PlannedTensors& tensors) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += c10::multiply_integers(tensor.shape) * static_cast<std::int64_t>(at::elementSize(tensor.dtype));
  }
  return bytes;
}

void write_planned(const fs::path& path, const PlannedTensors& tensors, Metadata metadata,
                   const std::string& remedy) {
  const c10::NoGradGuard no_grad;
  metadata["format"] = "pt";
  TensorFile layout{.metadata = std::move(metadata)};
  for (const auto& [name, tensor] : tensors) {
    layout.tensors[name] = {stored_dtype(tensor.dtype), tensor.shape};
  }
  at::Tensor held;
  const std::string written = stream_safetensors(path, layout, [&](const std::string& name) {
    const PlannedTensor& tensor = tensors.at(name);
    held.reset();
    held = tensor.values().detach().cpu().to(tensor.dtype).contiguous();
    if (!tensor.unread) require_finite_tensor(name, held, path, remedy);
    return stored_view_of({{name, held}}).at(name).bytes;
  });
  require_read_back(path, [&] { return fingerprint(read_safetensors(path).tensors) == written; });
}

void require_finite(const NamedTensors& tensors, const fs::path& path) {
  for (const auto& [name, tensor] : tensors) require_finite_tensor(name, tensor, path, overflow_remedy);
}

}  // namespace halftune
