#pragma once

#include "formats/language_config.h"
#include "nn/ops/heads.h"

namespace halftune {

// For texts of those lengths, one after another. Each counts its positions from `first`.
Rotation rotation_for(const LanguageConfig& config, const std::vector<std::int64_t>& lengths,
                      std::int64_t first, at::Device device);

}  // namespace halftune
