#pragma once

#include <array>
#include <vector>

#include "train/optimizer.h"

namespace halftune {

// AdamW with each moment in one byte, as bitsandbytes stores it: blocks of 256 values share a scale, and a
// byte picks one of 256 levels spread over seven decades. Small tensors keep fp32 moments.
class AdamW8Bit final : public Optimizer {
 public:
  AdamW8Bit(const Trainables& trainables, const OptimizerOptions& options);
  void apply(std::int64_t update, double learning_rate, const Persistence& persist) override;
  std::int64_t scratch_bytes() const override;

 private:
  struct Moment {
    std::string suffix;
    at::Tensor levels;
    at::Tensor codes;   // [blocks, 256]
    at::Tensor scales;  // [blocks, 1]
  };

  // Parameters whose moments are widened together: few calls, and little memory at a time.
  struct Bundle {
    NamedTensors parameters;
    std::array<Moment, 2> moments;
  };

  void add_bundle(const NamedTensors& members, std::int64_t blocks);

  NamedTensors small_;
  std::vector<Bundle> bundles_;
};

}  // namespace halftune
