#pragma once

#include "families/flow/model.h"

namespace halftune::anima {

std::shared_ptr<const flow::FlowModel> make_model(flow::Parts parts);

}  // namespace halftune::anima
