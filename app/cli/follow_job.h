#pragma once

#include "run/worker.h"

namespace halftune {

// Runs the job on a worker, prints its events and turns signals into commands. Returns its last event.
FinishedEvent follow_job(const Worker::Job& job, bool json);

int exit_status(const FinishedEvent& finished);

}  // namespace halftune
