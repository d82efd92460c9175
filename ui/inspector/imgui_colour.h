#pragma once

#include <imgui.h>

#include "ui/common/theme.h"

namespace halftune {

inline ImColor imgui_colour(const QColor& colour) { return {colour.red(), colour.green(), colour.blue()}; }

}  // namespace halftune
