#pragma once

#include <ATen/core/Tensor.h>

// Winograd F(4x4, 3x3): a 3x3 convolution, stride 1, padded by 1, in a quarter of the multiplications.
// Operands may be of any floating type. The arithmetic is fp32, and the result has the input's type.
namespace halftune {

// The transforms have to be repaid by enough channels.
bool winograd_pays(const at::Tensor& input, const at::Tensor& weight);

at::Tensor winograd_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);
at::Tensor winograd_input_gradient(const at::Tensor& output_gradient, const at::Tensor& weight);

}  // namespace halftune
