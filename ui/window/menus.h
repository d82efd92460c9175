#pragma once

#include <QMainWindow>

#include "ui/state/run_controls.h"
#include "ui/window/navigation.h"

namespace halftune {

// `views` follow the pages in the View menu.
void add_menus(QMainWindow& window, Studio& studio, const RunControls& controls, const Navigation& navigation,
               const QList<QAction*>& views);

QAction* make_theme_action(Preferences& preferences, QObject* parent);

}  // namespace halftune
