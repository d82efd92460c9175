#pragma once

#include <cmath>

#include "history/recorder.h"

namespace halftune {

struct PastRun {
  std::vector<std::string> overrides;
  double seconds_per_step = 1;
  std::optional<double> best_validation_loss;
  fs::path preview;
};

// A completed run of 100 steps that was never trained. Its validation loss is lowest half-way.
inline void record_past_run(const fs::path& project, const PastRun& run) {
  Recorder recorder({.project = load_project(project, run.overrides)}, Medium::images);
  recorder.record(StartedEvent{.steps = 100, .device = "cpu"});
  for (std::int64_t step = 1; step <= 100; ++step) {
    const auto done = static_cast<double>(step) / 100;
    recorder.record(StepEvent{.step = step, .loss = 1 - done / 2, .seconds = run.seconds_per_step});
    if (step % 25 != 0) continue;
    if (run.best_validation_loss) {
      recorder.record(ValidationEvent{step, *run.best_validation_loss + std::abs(done - 0.5),
                                      std::min<std::int64_t>(step, 50)});
    }
    if (!run.preview.empty()) recorder.record(PreviewEvent{step, run.preview, "sks robot"});
  }
  recorder.record(FinishedEvent{.step = 100});
}

}  // namespace halftune
