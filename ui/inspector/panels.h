#pragma once

#include <imgui.h>

#include <QImage>

#include "ui/common/theme.h"
#include "ui/inspector/summaries.h"

namespace halftune {

inline ImColor imgui_colour(const QColor& colour) { return {colour.red(), colour.green(), colour.blue()}; }

// Each draws with ImGui into the room that is left in its column.

using MakeTexture = std::function<void*(const QImage&)>;

void draw_heat_map(const RunLog& log, LayerNorms norms, const MakeTexture& texture_of);
void draw_loss_by_timestep(const RunLog& log);
void draw_step_time(const RunLog& log);

}  // namespace halftune
