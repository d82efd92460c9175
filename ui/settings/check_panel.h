#pragma once

#include "ui/state/run_controls.h"

namespace halftune {

// The check's report, and the buttons that act on it.
QWidget* make_check_panel(Studio& studio, const RunControls& controls);

}  // namespace halftune
