#pragma once

#include "run/engine.h"

namespace halftune {

void sample_text(const SampleRequest& request, Channel& channel);

}  // namespace halftune
