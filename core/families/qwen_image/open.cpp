#include "families/flow/stored.h"
#include "families/qwen_image/model.h"

namespace halftune::qwen_image {

OpenModel open(const OpenRequest& request) { return std::make_unique<flow::Stored>(request, make_model); }

}  // namespace halftune::qwen_image
