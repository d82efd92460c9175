#pragma once

#include <functional>
#include <optional>

#include "base/choices.h"
#include "nn/tensor_io.h"

// Tensors that are computed only as they are written, so that a whole model never lies in memory.
namespace halftune {

struct PlannedTensor {
  Shape shape;
  at::ScalarType dtype = at::kFloat;
  std::function<at::Tensor()> values;  // as many as the shape holds, in any dtype and on any device
  bool unread = false;                 // the model never reads it, so it need not be finite
};
using PlannedTensors = std::map<std::string, PlannedTensor>;

PlannedTensor planned(const at::Tensor& values, Precision dtype);

// With no dtype it keeps its own, or the nearest that can be exported. The file does not stay in memory.
PlannedTensor planned(const StoredTensor& stored, std::optional<Precision> dtype);

std::int64_t planned_bytes(const PlannedTensors& tensors);

inline constexpr const char* overflow_remedy =
    "Set output.dtype = \"fp32\", or train again with a lower train.learning_rate.";

// Converts and writes one tensor at a time, and reads the file back. Throws RunError, with that remedy for a
// value that is not finite.
void write_planned(const fs::path& path, const PlannedTensors& tensors, Metadata metadata,
                   const std::string& remedy = overflow_remedy);

// For tensors that are written in another way. Throws RunError.
void require_finite(const NamedTensors& tensors, const fs::path& path);

}  // namespace halftune
