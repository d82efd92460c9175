#pragma once

#include <QMenu>

namespace halftune {

// The pages of the installed manual, which open in a window of their own.
void fill_help_menu(QMenu* menu, QWidget* window);

}  // namespace halftune
