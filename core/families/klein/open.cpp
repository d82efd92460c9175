#include "families/flow/stored.h"
#include "families/klein/model.h"

namespace halftune::klein {

OpenModel open(const OpenRequest& request) { return std::make_unique<flow::Stored>(request, make_model); }

}  // namespace halftune::klein
