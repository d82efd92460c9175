#pragma once

#include "families/flow/model.h"
#include "families/random_model.h"

namespace halftune::flow {

// The family's real size at 1024 px, and a small one with every kind of layer.
RandomModel full_size_model(const std::string& family, MakeModel make_model,
                            std::vector<MemoryPromise> promises);
RandomModel small_model(const std::string& family, MakeModel make_model);

}  // namespace halftune::flow
