#pragma once

#include "nn/ops/row_norm.h"

namespace halftune {

// An RMSNorm with any weight, but not its modulation, where the GPU's kernel does not run. The backward pass
// keeps the rows at unit length, in the norm's type. A wide result is fp32 whatever that is.
at::Tensor rms_norm(const at::Tensor& input, const Norm& norm, bool wide = false);

}  // namespace halftune
