#include "families/random_model.h"

namespace halftune::gemma {

std::vector<RandomModel> random_models() { return {}; }

}  // namespace halftune::gemma
