#pragma once

#include "tasks/losses.h"

// The few shapes that a run's batches are padded to.
namespace halftune {

// At most eight, of which one holds each of these batches. A shape is added only where it spares more work
// than its graph costs.
std::vector<TextShape> common_shapes(std::vector<TextShape> batches);

// Unset if none holds that batch.
std::optional<TextShape> cheapest_shape(const std::vector<TextShape>& shapes, const TextShape& batch);

// The smallest that holds each of them.
TextShape covering_shape(std::span<const TextShape> batches);

}  // namespace halftune
