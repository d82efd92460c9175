#include "nn/precision.h"

#include "base/error.h"
#include "nn/trace.h"

namespace halftune {

c10::ScalarType dtype_of(Precision precision) {
  return std::array{c10::kHalf, c10::kBFloat16, c10::kFloat}.at(static_cast<std::size_t>(precision));
}

Precision precision_of(c10::ScalarType dtype) {
  for (const Precision precision : {Precision::fp16, Precision::bf16, Precision::fp32}) {
    if (dtype_of(precision) == dtype) return precision;
  }
  throw RunError("a tensor has the unexpected type ", dtype, ".");
}

c10::ScalarType product_dtype(c10::ScalarType storage, c10::Device device) {
  return target_of(device).is_cpu() ? c10::kFloat : storage;
}

PrecisionPlan PrecisionPlan::uniform(const std::vector<std::string>& components, Precision precision,
                                     const std::string& reason, Quantisation quantisation) {
  PrecisionPlan plan;
  for (const std::string& component : components) plan.rules[component] = {precision, reason, quantisation};
  return plan;
}

const std::string& PrecisionPlan::ruling_module(std::string_view path) const {
  // A module sorts before what it contains, so the last match is the deepest.
  const std::string* deepest = nullptr;
  for (const auto& [module, rule] : rules) {
    if (is_within(path, module)) deepest = &module;
  }
  if (deepest == nullptr) throw RunError("the precision plan has no rule for ", path, ".");
  return *deepest;
}

}  // namespace halftune
