#pragma once

#include "ui/state/run_controls.h"

namespace halftune {

QWidget* make_history_page(Studio& studio, RunControls& controls);

}  // namespace halftune
