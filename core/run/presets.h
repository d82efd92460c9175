#pragma once

#include "run/new_project.h"

namespace halftune {

// The settings, with what trains, the schedule and the previews chosen for their task and the goal. `report`
// is their check, and tells of the model, the images and the machine. docs/training.md has the table.
Settings with_presets(Settings settings, Goal goal, CheckReport report);

}  // namespace halftune
