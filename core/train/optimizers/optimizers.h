#pragma once

#include <array>
#include <vector>

#include "device/transfer.h"
#include "train/optimizer.h"

namespace halftune {

// Updates the parameters with as few fused calls as their rates allow. The moments are NAME.mean and
// NAME.square.
void adamw_update(const NamedTensors& parameters, const NamedTensors& moments,
                  const OptimizerOptions& options, std::int64_t update, double learning_rate,
                  const Persistence& persist);

// Zero moments for that parameter.
NamedTensors adamw_moments(const std::string& name, const at::Tensor& parameter);

class AdamW final : public Optimizer {
 public:
  AdamW(const Trainables& trainables, const OptimizerOptions& options);

 private:
  void apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) override;
};

// What each byte of an eight-bit moment stands for, in rising order.
at::Tensor byte_levels(bool with_sign);

// AdamW with each moment in one byte, as bitsandbytes stores it: blocks of 256 values share a scale, and a
// byte picks one of 256 levels spread over seven decades. Small tensors keep fp32 moments.
class AdamW8Bit final : public Optimizer {
 public:
  AdamW8Bit(const Trainables& trainables, const OptimizerOptions& options);

 private:
  void apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) override;
  std::int64_t plain_scratch_bytes() const override;

  struct Moment {
    std::string suffix;
    at::Tensor levels;
    at::Tensor codes;   // [blocks, 256]
    at::Tensor scales;  // [blocks, 1]
    bool has_sign = false;

    at::Tensor decoded() const;
    void encode(const at::Tensor& values) const;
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

// As transformers has it with relative_step and scale_parameter off, so that it follows the learning rate. A
// matrix remembers only the mean squared gradient of each row and column.
class Adafactor final : public Optimizer {
 public:
  Adafactor(const Trainables& trainables, const OptimizerOptions& options);

  // The weight of that update's squares in the moving means.
  static double novelty(std::int64_t update);

 private:
  void apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) override;
  std::int64_t plain_scratch_bytes() const override;
};

// Mishchenko and Defazio's Adam, which estimates the distance to the solution and takes it for its rate. As
// prodigyopt has it with decouple, use_bias_correction and safeguard_warmup on.
class Prodigy final : public Optimizer {
 public:
  Prodigy(const Trainables& trainables, const OptimizerOptions& options);
  double effective_rate(double learning_rate) const override;
  void note_outside_change() override { requested_ = false; }

 private:
  void apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) override;
  std::int64_t plain_scratch_bytes() const override;
  void end_update() override { request_numbers(); }

  void request_numbers() const;
  std::array<double, 3> numbers() const;

  // The distance, the alignment and the count of updates. The host needs them only in the next step.
  at::Tensor numbers_;
  mutable Readback on_host_;
  mutable bool requested_ = false;
};

}  // namespace halftune
