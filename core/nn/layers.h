#pragma once

#include "nn/ops/products.h"
#include "nn/parameter.h"

// A dtype belongs to a layer: each one converts its input to the type that the plan gives it.
namespace halftune {

enum class Bias { with, without };

class Linear {
 public:
  Linear(const Weights& weights, std::int64_t inputs, std::int64_t outputs, Bias bias = Bias::with);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  std::string path_;
  Parameter weight_;
  Parameter bias_;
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
  GroupNorm(const Weights& weights, std::int64_t groups, std::int64_t channels, double epsilon);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  std::string path_;
  Parameter weight_;
  Parameter bias_;
  std::int64_t groups_;
  double epsilon_;
};

class LayerNorm {
 public:
  LayerNorm(const Weights& weights, std::int64_t width);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  std::string path_;
  Parameter weight_;
  Parameter bias_;
};

// Its input may be fp32 and of any size: only the scaled values take the layer's dtype.
class RmsNorm {
 public:
  RmsNorm(const Weights& weights, std::int64_t width, double epsilon);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  std::string path_;
  Parameter weight_;
  double epsilon_;
};

}  // namespace halftune
