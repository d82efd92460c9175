#pragma once

#include "data/image.h"
#include "run/engine.h"

// The control image with which a ControlNet is tried.
namespace halftune {

struct TrialControl {
  enum class Kind { in_preview, as_it_is, edges };

  fs::path file;
  Kind kind = Kind::in_preview;
};

// At the size to draw in. Throws InputError.
Image load_trial_control(const Engine& engine, const Settings& settings, const TrialControl& control);

}  // namespace halftune
