#pragma once

#include "nn/precision.h"
#include "nn/tensor_io.h"

// What frozen weights take under a plan, from their full paths and shapes alone.
namespace halftune {

// Wherever it is kept.
std::int64_t stored_bytes(const PrecisionPlan& plan, std::string_view path, at::IntArrayRef shape);

// What a product adds on the device while it runs, forward or backward: the dequantised weight and what
// making it needs. 0 unless the weight is quantised. Loading adds nothing on an accelerator.
std::int64_t unpacking_bytes(const PrecisionPlan& plan, std::string_view path, at::IntArrayRef shape,
                             at::Device device);

}  // namespace halftune
