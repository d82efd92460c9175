#include "families/flow/stored.h"
#include "families/krea2/model.h"

namespace halftune::krea2 {

OpenModel open(const OpenRequest& request) { return std::make_unique<flow::Stored>(request, make_model); }

}  // namespace halftune::krea2
