#pragma once

#include "formats/gate_activation.h"
#include "nn/ops/group_norm.h"
#include "nn/ops/heads.h"
#include "nn/ops/products.h"
#include "nn/parameter.h"

// A dtype belongs to a layer: each one converts its input to the type that the plan gives it.
namespace halftune {

enum class Bias { with, without };

inline Bias bias_if(bool present) { return present ? Bias::with : Bias::without; }

class Linear {
 public:
  Linear(const Weights& weights, std::int64_t inputs, std::int64_t outputs, Bias bias = Bias::with);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;
  // If it is wide, an fp16 layer with no bias takes and gives fp32 values of any size.
  at::Tensor operator()(const at::Tensor& input, const Pass& pass, bool wide) const;

 private:
  friend class SlicedLinear;

  std::string path_;
  Parameter weight_;
  Parameter bias_;
};

// Linear layers that read one input, such as q, k and v. Each keeps its own name, for adapters, overrides and
// files; split_rows gives those names to a checkpoint's fused tensor. Where their weights are joined, one
// product serves them all.
class SlicedLinear {
 public:
  SlicedLinear(const Weights& weights, std::int64_t inputs, const std::vector<RowSlice>& slices,
               Bias bias = Bias::with);
  // An output for each slice. They may be views of one tensor.
  std::vector<at::Tensor> operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  friend class GatedLinear;

  // The outputs side by side. Undefined unless one product can give them.
  at::Tensor joined(const at::Tensor& input, const Pass& pass) const;
  // Unset if the pass does more to a slice than add such an update.
  std::optional<std::vector<LowRankUpdate>> updates(const at::Tensor& input, const Pass& pass) const;

  Store weight_;  // null unless they are joined
  at::Tensor bias_;
  std::vector<Linear> slices_;
  std::vector<std::int64_t> rows_;
};

// activation(gate(input)) * value(input), as in SwiGLU.
class GatedLinear {
 public:
  // The names are those of the gate and of the value.
  GatedLinear(const Weights& weights, const std::array<const char*, 2>& names, std::int64_t inputs,
              std::int64_t outputs, Bias bias, GateActivation activation = GateActivation::silu)
      : both_(weights, inputs, {{names[0], outputs}, {names[1], outputs}}, bias), activation_(activation) {}
  // If it is wide, fp16 layers give their product in fp32, which may pass their range.
  at::Tensor operator()(const at::Tensor& input, const Pass& pass, bool wide = false) const;

 private:
  SlicedLinear both_;
  GateActivation activation_;
};

class Conv2d {
 public:
  // Keeps the image's size.
  Conv2d(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t kernel)
      : Conv2d(weights, inputs, outputs, kernel, {.stride = 1, .padding = kernel / 2}) {}
  Conv2d(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t kernel,
         Window window);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  std::string path_;
  Parameter weight_;
  Parameter bias_;
  Window window_;
  bool pointwise_;
};

class GroupNorm {
 public:
  GroupNorm(const Weights& weights, std::int64_t groups, std::int64_t channels, double epsilon,
            After after = After::nothing);
  // The offset, [batch, channels], is added first.
  at::Tensor operator()(at::Tensor input, const Pass& pass, const at::Tensor& offset = {}) const;

 private:
  std::string path_;
  Parameter weight_;
  Parameter bias_;
  std::int64_t groups_;
  double epsilon_;
  After after_;
};

class LayerNorm {
 public:
  LayerNorm(const Weights& weights, std::int64_t width, double epsilon = 1e-5);
  at::Tensor operator()(Residual& stream, const Pass& pass) const;

 private:
  std::string path_;
  Parameter weight_;
  Parameter bias_;
  double epsilon_;
};

// A LayerNorm with no weights. Its output has the dtype of the module whose weights it is given, which reads
// it.
class ModulatedNorm {
 public:
  ModulatedNorm(const Weights& reader, double epsilon);
  at::Tensor operator()(Residual& stream, const Pass& pass, const Modulation& modulation) const;
  at::Tensor operator()(const at::Tensor& input, const Pass& pass, const Modulation& modulation) const;

 private:
  at::ScalarType dtype_;
  double epsilon_;
};

// Its input may be fp32 and of any size: only the scaled values take the layer's dtype.
class RmsNorm {
 public:
  RmsNorm(const Weights& weights, std::int64_t width, double epsilon, NormScale scale = NormScale::weight);
  at::Tensor operator()(Residual& stream, const Pass& pass, const Modulation& modulation = {}) const;
  at::Tensor operator()(const at::Tensor& input, const Pass& pass, const Modulation& modulation = {}) const;

  // Adds the update's norm to the stream, under a gate that may be undefined.
  void add_to(Residual& stream, const at::Tensor& update, const at::Tensor& gate, const Pass& pass) const;
  // The same with no gate, to an fp32 stream. The norm is made in fp32, so no watch needs to see it.
  void add_to(Residual& stream, const at::Tensor& update, const Pass& pass) const;

  // For heads_of to apply to each head. A watched pass applies it here.
  Projected of_heads(const at::Tensor& tokens, const Pass& pass) const;

 private:
  Norm in(const Pass& pass, const Modulation& modulation) const;

  std::string path_;
  Parameter weight_;
  std::int64_t width_;
  double epsilon_;
  NormScale scale_;
};

}  // namespace halftune
