#include "formats/tensor_totals.h"

#include <algorithm>
#include <numeric>

#include "base/strings.h"
#include "formats/gguf.h"

namespace halftune {
namespace {

// The shape of one with no bytes may be as large as it likes.
std::int64_t values_in(const StoredTensor& tensor) {
  if (tensor.bytes.empty()) return 0;
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies());
}

std::string form_of(const StoredTensor& tensor) {
  if (gguf_block(tensor.dtype)) return "GGUF " + tensor.dtype;
  if (tensor.dtype.starts_with("F8")) return tensor.scale ? "scaled fp8" : "fp8";
  if (tensor.dtype == "I8") return tensor.scale && tensor.scale->rotation_group > 0 ? "int8 ConvRot" : "int8";
  return tensor.dtype.starts_with('F') ? "fp" + tensor.dtype.substr(1) : ascii_lower(tensor.dtype);
}

}  // namespace

std::int64_t parameter_count(const TensorTable& tensors) {
  std::int64_t count = 0;
  for (const auto& [name, tensor] : tensors) count += values_in(tensor);
  return count;
}

std::string storage_name(const TensorTable& tensors) {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [name, tensor] : tensors) counts[form_of(tensor)] += values_in(tensor);
  const auto most = std::ranges::max_element(counts, {}, &decltype(counts)::value_type::second);
  return most == counts.end() ? "" : most->first;
}

}  // namespace halftune
