#pragma once

#include <optional>

#include "train/task.h"

// Finds out why a step is not finite, and what must go to fp32 to cure it.
namespace halftune {

inline constexpr std::size_t most_rescues = 3;

// The plan with those modules, and all inside them, in fp32.
PrecisionPlan with_fp32(PrecisionPlan plan, const std::vector<std::string>& modules);

// Runs the step again in fp32. Unset if no layer is to blame. Throws RunError, with the cause, where fp32
// cannot help. The event's step is left to the caller, and the task is left loaded under `plan`, unless it is
// rescued.
std::optional<RescueEvent> find_overflow(Task& task, const PrecisionPlan& plan, std::int64_t step,
                                         Channel& channel);

}  // namespace halftune
