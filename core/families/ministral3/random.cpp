#include "families/random_model.h"

namespace halftune::ministral3 {

std::vector<RandomModel> random_models() { return {}; }

}  // namespace halftune::ministral3
