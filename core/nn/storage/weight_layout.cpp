#include "nn/storage/weight_layout.h"

#include <ATen/DeviceAccelerator.h>

namespace halftune {

// A 1x1 convolution runs as a matrix product. fp32 is the VAE's, whose large maps would be copied to match.
at::Tensor channels_last(const at::Tensor& weight) {
  const bool reorders = at::isAccelerator(weight.device().type()) && weight.dim() == 4 &&
                        weight.size(2) > 1 && weight.scalar_type() != at::kFloat;
  return weight.contiguous(reorders ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

}  // namespace halftune
