#pragma once

#include <vector>

#include "import/draft.h"

namespace halftune {

// Each sample has a prompt, and may have negative_prompt, width, height, seed, diffusion_steps and cfg_scale.
void take_samples(Draft& draft, const std::vector<KeyScope>& samples);

void take_sampler(Draft& draft, SourceKey key);

}  // namespace halftune
