#include "formats/tensor_names.h"

#include "base/error.h"

namespace halftune {

std::int64_t side_of(const TensorTable& tensors, const std::string& name, std::size_t axis) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) throw InputError("the tensor ", name, " is missing.");
  const Shape& shape = found->second.shape;
  if (axis >= shape.size() || shape[axis] == 0) {
    throw InputError("the tensor ", name, " has the unexpected shape ", shape_text(shape), ".");
  }
  return shape[axis];
}

std::int64_t count_numbered(const TensorTable& tensors, const std::string& prefix) {
  // Some work grows with the product of two such counts.
  constexpr std::int64_t most_blocks = 128;
  std::int64_t count = 0;
  while (has_prefix(tensors, concat(prefix, count, "."))) {
    if (++count > most_blocks) {
      throw InputError("is past the limit of ", most_blocks, " blocks in ", prefix, " Use a standard model.");
    }
  }
  return count;
}

std::string translated(const std::string& name, const Prefixes& prefixes) {
  for (std::size_t end = name.size(); end != std::string::npos && end > 0; end = name.rfind('.', end - 1)) {
    const auto found = prefixes.find(name.substr(0, end));
    if (found != prefixes.end()) return found->second + name.substr(end);
  }
  return name;
}

TensorTable translated(const TensorTable& tensors, const Prefixes& prefixes) {
  TensorTable result;
  for (const auto& [name, tensor] : tensors) result[translated(name, prefixes)] = tensor;
  return result;
}

}  // namespace halftune
