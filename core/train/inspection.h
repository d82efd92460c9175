#pragma once

#include "device/timing_event.h"
#include "device/transfer.h"
#include "run/events.h"
#include "train/task.h"
#include "train/trainables.h"

namespace halftune {

// The layers that own the trainables, in the order of an InspectionEvent's lists.
std::vector<std::string> layer_names(const Trainables& trainables);

// Of the copies that an Inspection makes.
std::int64_t inspection_bytes(const Trainables& trainables);

// Measures one step. It copies the trainables, or a sample of a large set, so only some steps have one. It
// waits for the device only when it finishes, and then only for its own step.
class Inspection {
 public:
  explicit Inspection(const Trainables& trainables);

  // Adds the time since the previous call to that phase.
  void end_phase(double StepSeconds::* phase);

  // Call before they are clipped and applied. They are too large by the scale, if there is one.
  void measure_gradients(const at::Tensor& scale = {});
  // Call after the update, and before the next. It lets go of the copies, even if it throws.
  void measure_update();

  // Unset if there was no room to measure. Where the trainables are sharded, every process must call it.
  std::optional<InspectionEvent> finish(std::int64_t step, ProcessGroup& group);

 private:
  // By layer, of the gradients and of the update. Empty if they were not measured.
  std::vector<std::vector<double>> own_norms(bool leads);

  const Trainables& trainables_;
  std::vector<at::Tensor> watched_;  // a view of each trainable
  std::vector<at::Tensor> before_;
  at::Tensor gradient_norms_;
  std::optional<Readback> norms_;                                          // those, and the update's
  std::vector<std::pair<TimingEvent, double StepSeconds::*>> phase_ends_;  // null: a time that does not count
};

// For a step that may have no inspection.
inline void mark_phase(Inspection* inspection, double StepSeconds::* phase) {
  if (inspection != nullptr) inspection->end_phase(phase);
}

// Grouped by the modules that the plan names.
std::vector<ModuleState> module_states(const Task& task, const PrecisionPlan& plan);

// Grouped by block, such as model.layers.0, or more finely where the plan is finer.
std::vector<ModuleState> block_states(const Task& task, const PrecisionPlan& plan);

}  // namespace halftune
