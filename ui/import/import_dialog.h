#pragma once

#include <QWidget>

#include "ui/state/studio.h"

namespace halftune {

// Asks for another trainer's file, shows what becomes of it, and opens the new project.
void choose_and_import(Studio& studio, QWidget* parent);

}  // namespace halftune
