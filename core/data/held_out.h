#pragma once

#include "data/corpus.h"

namespace halftune {

// Moves that share of the examples to `held_out`: at least one, and never all. They are chosen by content, so
// that no copy of one trains, and runs of any seed are measured alike.
void hold_out_share(Corpus& corpus, double share);

}  // namespace halftune
