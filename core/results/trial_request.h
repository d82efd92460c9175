#pragma once

#include "data/images/image.h"
#include "run/engine.h"

namespace halftune {

// The control image with which a ControlNet is tried, or the reference for an edit LoRA.
struct TrialControl {
  enum class Kind { in_preview, as_it_is, edges };

  fs::path file;
  Kind kind = Kind::in_preview;
};

// What to ask of a saved step.
struct TrialRequest {
  Project project;
  CheckpointEvent checkpoint;
  std::string prompt;
  std::int64_t seed = 0;
  double strength = 1;   // of an adapter or a ControlNet
  TrialControl control;  // of the latter, or an edit's reference
  std::string system;    // for a language model
};

inline bool has_strength(TaskKind task) { return trains_adapter(task) || task == TaskKind::controlnet; }

// Whether the run took its images' edges for their controls.
inline bool trains_on_edges(const Settings& settings) {
  return settings.task == TaskKind::controlnet && !settings.datasets.empty() &&
         settings.datasets.front().controls.empty();
}

// With what the step's result has been exported as.
SampleRequest sample_request(const TrialRequest& trial, const fs::path& exported);

// The left or the right half of a preview that has a control or a reference, in that size.
enum class Half { source, result };
Image load_half(const fs::path& preview, Half half, Size size);

// At the size to generate in. Throws InputError.
Image load_trial_control(const ModelSummary& model, const Settings& settings, const TrialControl& control);

}  // namespace halftune
