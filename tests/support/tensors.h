#pragma once

#include <ATen/ATen.h>

#include "device/device.h"
#include "tests/support/test_files.h"

namespace halftune {

class TensorRuntime : public testing::Environment {
  void SetUp() override { start_tensor_runtime(); }
};
inline const testing::Environment* const tensor_runtime =
    testing::AddGlobalTestEnvironment(new TensorRuntime);

inline double relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  return ((actual - expected).norm() / expected.norm()).item<double>();
}

}  // namespace halftune
