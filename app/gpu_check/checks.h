#pragma once

#include "app/gpu_check/findings.h"

// The parts of the check.
namespace halftune {

// The encoders and every task in each precision, against the CPU in fp32.
void check_tasks(Findings& findings);

// Every task under each way to save memory, likewise.
void check_savers(Findings& findings);

// That each kind of attention agrees with the CPU, and keeps no scores.
void check_attention(Findings& findings);

// Each kernel's trial, and each small model's replayed steps against its plain ones.
void check_fast_path(Findings& findings);

// Overflow, optimizers, previews, waits for the device, and recovery from a lack of memory.
void check_training_rules(Findings& findings);

// That large models fit the memory that is promised, and take what the planner says.
void check_fits(Findings& findings);

void time_training(Findings& findings);

}  // namespace halftune
