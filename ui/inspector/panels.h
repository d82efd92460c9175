#pragma once

#include <QImage>

#include "ui/inspector/summaries.h"

// Each draws with ImGui into the room that is left in its column.
namespace halftune {

using MakeTexture = std::function<void*(const QImage&)>;

void draw_heat_map(const RunLog& log, LayerNorms norms, const MakeTexture& texture_of);
void draw_loss_by_timestep(const RunLog& log);
void draw_step_time(const RunLog& log);

}  // namespace halftune
