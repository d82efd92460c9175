#pragma once

#include <cmath>
#include <functional>

#include "run/channel.h"

namespace halftune {

// Throws RunError if the finished result has diverged. Unset if it could not be measured.
inline std::optional<TrialLosses> try_out(TaskKind task, Channel& channel,
                                          const std::function<TrialLosses()>& measure) {
  try {
    const TrialLosses trial = measure();
    if (trial.sound || !std::isfinite(trial.plain)) return trial;
    throw RunError("The ", result_noun(task), " has diverged: the loss is ", trial.tuned, " with it and ",
                   trial.plain, " without. ",
                   "Use an earlier step, or train again with a lower train.learning_rate.");
  } catch (const InputError& error) {
    // The result is whole, whatever has become of the files.
    channel.warn(concat("The finished ", result_noun(task), " was not tried out. ", error.what()));
    return std::nullopt;
  }
}

}  // namespace halftune
