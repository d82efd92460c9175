#pragma once

#include "formats/language_config.h"
#include "nn/ops/heads.h"

namespace halftune {

// On the host, for texts of those lengths, one after another. Each counts its positions from `first`.
at::Tensor rope_angles(const LanguageConfig& config, const std::vector<std::int64_t>& lengths,
                       std::int64_t first = 0);

Rotation rotation_by(const at::Tensor& angles, const LanguageConfig& config, at::Device device);

}  // namespace halftune
