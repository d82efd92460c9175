#pragma once

#include "run/engine.h"

// Joins a project to its task and the trainer.
namespace halftune {

CheckReport check_project(const Project& project, const std::stop_token& stop);
FinishedEvent train_project(const TrainRequest& request, Channel& channel);

}  // namespace halftune
