#include "families/anima/model.h"
#include "families/flow/random_models.h"

namespace halftune::anima {

std::vector<RandomModel> random_models() {
  return {flow::small_model("anima", make_model),
          flow::full_size_model("anima", make_model,
                                {{Quantisation::none, false, 7}, {Quantisation::none, true, 3.5}})};
}

}  // namespace halftune::anima
