#pragma once

#include <c10/core/Device.h>
#include <nlohmann/json.hpp>

namespace halftune {

// Halftune's side of ./run bench gpu. The request has a random `model`'s name and the number of `steps`, and
// may have `base`, `matmul`, `optimizer`, `buckets`, `random_crop` and `generates`. The answer has the
// `seconds` of a step or a token, or else says why it was `skipped`.
nlohmann::json measurement(const nlohmann::json& request, c10::Device device);

}  // namespace halftune
