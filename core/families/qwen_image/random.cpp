#include "families/flow/random_models.h"
#include "families/qwen_image/model.h"

namespace halftune::qwen_image {

std::vector<RandomModel> random_models() {
  return {flow::small_model("qwen_image", make_model),
          flow::full_size_model("qwen_image", make_model,
                                {{Quantisation::int8, false, 11}, {Quantisation::int8, true, 5}})};
}

}  // namespace halftune::qwen_image
