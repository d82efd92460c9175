#include "families/flow/random_models.h"
#include "families/krea2/model.h"

namespace halftune::krea2 {

std::vector<RandomModel> random_models() {
  return {flow::small_model("krea2", make_model),
          flow::full_size_model("krea2", make_model,
                                {{Quantisation::nf4, false, 14.5}, {Quantisation::nf4, true, 7}})};
}

}  // namespace halftune::krea2
