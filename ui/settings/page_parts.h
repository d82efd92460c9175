#pragma once

#include <QPushButton>

#include "ui/state/run_controls.h"

namespace halftune {

// The check's report, and the buttons that act on it.
QWidget* make_check_panel(Studio& studio, const RunControls& controls);

// The problem first, and then links to the images or the setting that it is about.
QWidget* make_warning(Studio& studio, const std::string& warning);

// Saves the settings as a preset, and applies or deletes one.
QPushButton* make_presets_button(Studio& studio);

QPushButton* link_button(const QString& text, const std::function<void()>& on_click);

}  // namespace halftune
