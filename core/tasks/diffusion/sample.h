#pragma once

#include "run/engine.h"

namespace halftune {

void sample_picture(const SampleRequest& request, Channel& channel);

}  // namespace halftune
