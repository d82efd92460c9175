#pragma once

#include "families/flow/model.h"

namespace halftune::klein {

std::shared_ptr<const flow::FlowModel> make_model(flow::Parts parts);

}  // namespace halftune::klein
