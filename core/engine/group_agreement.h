#pragma once

#include "engine/resuming.h"
#include "run/engine.h"
#include "train/process_group.h"

// What the processes of a run settle before they load anything.
namespace halftune {

// The request's settings, with the first_processes of the run that it starts or resumes.
Settings settings_for_group(const TrainRequest& request, ProcessGroup& group);

// The others read the checkpoint that the first has chosen, if it has.
void share_checkpoint(std::optional<Checkpoint>& checkpoint, const OutputFolder& output, ProcessGroup& group);

// Throws InputError in a process that would train something else than the first.
void require_same_run(const RunRecord& record, const NamedTensors& trainables, ProcessGroup& group);

}  // namespace halftune
