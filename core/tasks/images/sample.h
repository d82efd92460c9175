#pragma once

#include "run/engine.h"

namespace halftune {

void sample_image(const SampleRequest& request, Channel& channel);

}  // namespace halftune
