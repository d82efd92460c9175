#include "families/flow/stored.h"
#include "families/z_image/model.h"

namespace halftune::z_image {

OpenModel open(const OpenRequest& request) { return std::make_unique<flow::Stored>(request, make_model); }

}  // namespace halftune::z_image
