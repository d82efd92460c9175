#pragma once

#include <optional>

#include "train/task.h"

// Finds out why a step is not finite, and what must go to fp32 to cure it.
namespace halftune {

inline constexpr std::size_t most_rescues = 3;

// The training has diverged or the model is damaged, and no precision can help.
class BeyondRescue : public RunError {
 public:
  using RunError::RunError;
};

// The plan with those modules, and all inside them, in fp32. What is quantised stays so.
PrecisionPlan with_fp32(PrecisionPlan plan, const std::vector<std::string>& modules);

// Is told which modules the search is about to load in fp32.
using BeforeReload = std::function<void(const std::vector<std::string>&)>;

// Runs the step again in fp32. Unset if no layer is to blame. Throws BeyondRescue. The event's step, and
// loading the task under the new plan, are left to the caller.
std::optional<RescueEvent> find_overflow(Task& task, const PrecisionPlan& plan, std::int64_t step,
                                         Channel& channel, const BeforeReload& before_reload = {});

}  // namespace halftune
