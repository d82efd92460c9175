#pragma once

#include <functional>

namespace halftune {

// An update cannot be taken back, so it is cut into stages, and each that allocates is seen through by one of
// these, which does it again until memory suffices. A stage must therefore be safe to repeat: it allocates
// all that it needs before it changes anything that it reads.
using Persistence = std::function<void(const std::function<void()>& stage)>;

inline void try_once(const std::function<void()>& stage) { stage(); }

}  // namespace halftune
