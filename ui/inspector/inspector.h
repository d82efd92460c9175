#pragma once

#include <QDockWidget>

#include "ui/state/run_session.h"

namespace halftune {

// It asks for OpenGL only once it has something to show.
QDockWidget* make_inspector(const RunSession& run);

}  // namespace halftune
