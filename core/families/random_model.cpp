#include "families/random_model.h"

#include "families/registry.h"

#define HALFTUNE_DECLARE_RANDOM_MODELS(folder) \
  namespace halftune::folder {                 \
  std::vector<RandomModel> random_models();    \
  }
HALFTUNE_FAMILY_FOLDERS(HALFTUNE_DECLARE_RANDOM_MODELS)

namespace halftune {

std::vector<RandomModel> all_random_models() {
  std::vector<RandomModel> models;
#define HALFTUNE_ADD_MODELS(folder) std::ranges::move(folder::random_models(), std::back_inserter(models));
  HALFTUNE_FAMILY_FOLDERS(HALFTUNE_ADD_MODELS)
  return models;
}

}  // namespace halftune
