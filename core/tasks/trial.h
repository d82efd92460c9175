#pragma once

#include <cmath>
#include <functional>

#include "run/channel.h"

namespace halftune {

// The loss on a few of the run's own examples, without what it trained and with it.
struct TrialLosses {
  double plain = 0;
  double tuned = 0;
  bool sound = false;
};

// Throws RunError if the finished result has diverged.
inline void try_out(TaskKind task, Channel& channel, const std::function<TrialLosses()>& measure) {
  try {
    const TrialLosses trial = measure();
    if (trial.sound || !std::isfinite(trial.plain)) return;
    throw RunError("The ", result_noun(task), " has diverged: the loss is ", trial.tuned, " with it and ",
                   trial.plain, " without. ",
                   "Use an earlier step, or train again with a lower train.learning_rate.");
  } catch (const InputError& error) {
    // The result is whole, whatever has become of the files.
    channel.warn(concat("The finished ", result_noun(task), " was not tried out. ", error.what()));
  }
}

}  // namespace halftune
