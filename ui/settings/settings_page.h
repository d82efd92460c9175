#pragma once

#include "ui/state/run_controls.h"

namespace halftune {

QWidget* make_settings_page(Studio& studio, const RunControls& controls);

}  // namespace halftune
