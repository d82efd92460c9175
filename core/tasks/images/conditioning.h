#pragma once

#include "data/images/geometry.h"
#include "tasks/images/model_loader.h"

// From text and image sizes to what the UNet attends to: the one step in which the families differ.
namespace halftune {

using TokenIds = std::vector<std::int64_t>;

// How many 77-token pieces the text needs.
std::int64_t piece_count(const TokenIds& tokens);

// The texts must have equal piece counts. Every piece keeps its 77 states, and the pooled vector comes from
// the first, as in ComfyUI. Leaves size_ids undefined.
UNetCondition encode_texts(const DiffusionModel& model, const TextEncoders& encoders,
                           const std::vector<TokenIds>& texts, const Pass& pass);

// [1, 6]
at::Tensor size_ids(Size original, const Crop& crop, Size target);

// Joins along the batch axis, on the device.
UNetCondition batch_conditions(const std::vector<UNetCondition>& conditions, at::Device device);

}  // namespace halftune
