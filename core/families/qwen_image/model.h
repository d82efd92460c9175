#pragma once

#include "families/flow/model.h"

namespace halftune::qwen_image {

std::shared_ptr<const flow::FlowModel> make_model(flow::Parts parts);

}  // namespace halftune::qwen_image
