#pragma once

#include "tasks/model_kind.h"

namespace halftune {

// Stable Diffusion 1.x, 2.x and XL.
extern const ModelKind diffusion_kind;

}  // namespace halftune
