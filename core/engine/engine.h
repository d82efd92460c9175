#pragma once

#include <memory>

#include "run/engine.h"

namespace halftune {

// The LibTorch engine. Make it before starting any thread.
std::unique_ptr<Engine> make_engine();

}  // namespace halftune
