#pragma once

#include "formats/language_config.h"
#include "nn/ops/heads.h"

namespace halftune {

// All that the blocks' attention needs to know of positions, with a row for each token. On the host, for
// texts of those lengths, one after another. Each counts its positions from `first`.
at::Tensor rope_angles(const LanguageConfig& config, const std::vector<std::int64_t>& lengths,
                       std::int64_t first = 0);

// One for each block. Those that turn alike share their tensors, and a delta-net's has none. The gains of the
// queries hold a score scale that is not the usual one.
std::vector<Rotation> block_rotations(const at::Tensor& angles, const LanguageConfig& config,
                                      at::Device device);

}  // namespace halftune
