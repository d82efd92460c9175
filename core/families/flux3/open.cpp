#include "families/flow/stored.h"
#include "families/flux3/model.h"

namespace halftune::flux3 {

OpenModel open(const OpenRequest& request) { return std::make_unique<flow::Stored>(request, make_model); }

}  // namespace halftune::flux3
