#include "nn/storage/weight_bytes.h"

#include "nn/storage/quantisation.h"

namespace halftune {
namespace {

std::int64_t floating_bytes(const PrecisionPlan& plan, std::string_view path, at::IntArrayRef shape) {
  return c10::multiply_integers(shape) * element_bytes(plan.storage_of(path));
}

}  // namespace

std::int64_t stored_bytes(const PrecisionPlan& plan, std::string_view path, at::IntArrayRef shape) {
  const Quantisation kind = plan.quantisation_of(path, shape);
  return kind == Quantisation::none ? floating_bytes(plan, path, shape) : quantised_bytes(kind, shape);
}

std::int64_t unpacking_bytes(const PrecisionPlan& plan, std::string_view path, at::IntArrayRef shape,
                             at::Device device) {
  const Quantisation kind = plan.quantisation_of(path, shape);
  if (kind == Quantisation::none) return 0;
  return floating_bytes(plan, path, shape) + dequantising_bytes(kind, shape, device);
}

}  // namespace halftune
