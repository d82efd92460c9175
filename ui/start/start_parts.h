#pragma once

#include <QWidget>

#include "ui/state/run_controls.h"

namespace halftune {

// The run that was last stopped or cut off, with a way to resume it. Hidden while there is none.
QWidget* make_stopped_run(Studio& studio, const RunControls& controls);

QWidget* make_recent_projects(Studio& studio);

// Asks for a name, and opens the copy.
void ask_and_duplicate_project(Studio& studio, QWidget* parent, const fs::path& file);

}  // namespace halftune
