#include "families/random_model.h"

namespace halftune::qwen3_5 {

std::vector<RandomModel> random_models() { return {}; }

}  // namespace halftune::qwen3_5
