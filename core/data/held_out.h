#pragma once

#include <cstdint>

#include "data/corpus.h"

namespace halftune {

// Moves about that share of the examples to `held_out`: at least one, and never all. An example's fate
// depends on its own tokens and the seed, so duplicates stay together and other examples can come and go.
void hold_out_share(Corpus& corpus, double share, std::int64_t seed);

}  // namespace halftune
