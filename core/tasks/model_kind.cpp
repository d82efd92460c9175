#include "tasks/model_kind.h"

#include <algorithm>
#include <array>

#include "tasks/images/diffusion_kind.h"
#include "tasks/text/text_kind.h"

namespace halftune {
namespace {

// The first that claims a model or a run gets it. The last claims all, and says what is wrong with the rest.
constexpr std::array model_kinds = {&text_kind, &diffusion_kind};

}  // namespace

const ModelKind& kind_of(const ModelSettings& model) {
  return **std::ranges::find_if(model_kinds, [&](const ModelKind* kind) { return kind->recognises(model); });
}

const ModelKind& kind_of(const RunRecord& record) {
  return **std::ranges::find_if(model_kinds, [&](const ModelKind* kind) { return kind->trained(record); });
}

}  // namespace halftune
