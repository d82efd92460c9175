#include "families/flow/random_models.h"
#include "families/flux3/model.h"

namespace halftune::flux3 {

std::vector<RandomModel> random_models() {
  return {flow::small_model("flux3", make_model),
          flow::full_size_model("flux3", make_model,
                                {{Quantisation::int8, false, 11}, {Quantisation::int8, true, 5}})};
}

}  // namespace halftune::flux3
