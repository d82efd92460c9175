#include "families/flow/random_models.h"
#include "families/klein/model.h"

namespace halftune::klein {

std::vector<RandomModel> random_models() {
  return {flow::small_model("klein_4b", make_model),
          flow::full_size_model("klein_4b", make_model,
                                {{Quantisation::int8, false, 7}, {Quantisation::int8, true, 3.5}}),
          flow::full_size_model("klein_9b", make_model,
                                {{Quantisation::int8, false, 14.5}, {Quantisation::int8, true, 7}})};
}

}  // namespace halftune::klein
