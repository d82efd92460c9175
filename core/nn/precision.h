#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <map>
#include <string>
#include <vector>

#include "base/block_set.h"
#include "base/choices.h"

namespace halftune {

c10::ScalarType dtype_of(Precision precision);
Precision precision_of(c10::ScalarType dtype);

inline std::int64_t element_bytes(Precision precision) { return precision == Precision::fp32 ? 4 : 2; }

// The type in which products are computed. LibTorch's half-precision CPU products are a hundred times
// slower than fp32, so a CPU widens their operands and rounds the result, as tensor cores do.
c10::ScalarType product_dtype(c10::ScalarType storage, c10::Device device);

// Which module is stored in which precision, and why. The deepest rule for a path wins.
struct PrecisionPlan {
  struct Rule {
    Precision storage = Precision::fp32;
    std::string reason;
    // Of its blocks' matrices, which take the storage type only while they are used.
    Quantisation quantisation = Quantisation::none;
    // The rescue widens a module's arithmetic, but its blocks' matrices stay in fp16 where they fit it.
    bool rescued = false;
  };
  std::map<std::string, Rule> rules;
  Matmul matmul = Matmul::half;  // of the matrices that are quantised to eight bits
  // For a model that only generates: on a CPU, a file's bf16 matrices that are not quantised are compressed.
  bool compresses = false;

  // Every component in one precision.
  static PrecisionPlan uniform(const std::vector<std::string>& components, Precision precision,
                               const std::string& reason, Quantisation quantisation = Quantisation::none);

  // The module whose rule applies to the path.
  const std::string& ruling_module(std::string_view path) const;
  const Rule& rule_of(std::string_view path) const { return rules.at(ruling_module(path)); }
  Precision storage_of(std::string_view path) const { return rule_of(path).storage; }
  Quantisation quantisation_of(std::string_view path) const { return rule_of(path).quantisation; }
};

}  // namespace halftune
