#pragma once

#include <map>
#include <optional>

#include "base/choices.h"
#include "nn/pass_outline.h"
#include "nn/tensor_io.h"
#include "train/run_plan.h"

namespace halftune {

// What training holds for each kind of tensor.
struct TrainingBytes {
  std::int64_t values = 0;  // and as much for their gradients
  std::int64_t optimizer = 0;
  std::int64_t average = 0;
  std::int64_t tensors = 0;     // how many those are, with the gradients
  std::int64_t inspection = 0;  // during some steps
  std::int64_t update = 0;      // while the optimizer works
  std::int64_t largest = 0;     // of the values
};

// Only the trainables' shapes count.
TrainingBytes training_bytes(const NamedTensors& trainables, OptimizerKind optimizer, bool averaged,
                             at::Device device = at::kCPU);

// The most memory that a run will take: of tensors on an accelerator, or resident on the CPU.

struct PreviewCosts {
  PassOutline together;  // a text, or an image's latents
  std::optional<PassOutline> apart;
  std::map<std::int64_t, PassOutline> decoding;  // by PreviewPlan::tile_side
};

// All that the forecast of one process rests on, whatever the plan.
struct RunCosts {
  at::Device device = at::kCPU;
  PassOutline step;  // of the largest batch; its weights are those that stay loaded
  TrainingBytes held;
  bool accumulates = false;  // a step has several batches
  bool suits_graphs = true;
  bool replays = false;          // then gradients stay allocated, and no other work can use a step's memory
  std::int64_t before_step = 0;  // what encoding a step's own inputs takes, as part of `step`
  std::int64_t processes = 1;
  std::vector<PassOutline> caching;  // each with only its own weights loaded
  std::optional<PreviewCosts> previews;
  std::int64_t data_bytes = 0;  // on the host
};

// Those of one of the processes, once each holds only its share of every block. The trainables may be shapes.
RunCosts sharded_costs(RunCosts costs, const NamedTensors& tuned);

// These count all that is held meanwhile. Each is 0 for a phase that the run does not have.
std::int64_t caching_peak(const RunCosts& costs);
std::int64_t training_peak(const RunCosts& costs, const MemoryPlan& plan);
std::int64_t preview_peak(const RunCosts& costs, const MemoryPlan& plan);
// While a model of that size scores a preview, which takes nothing of an accelerator.
std::int64_t scoring_peak(const RunCosts& costs, const MemoryPlan& plan, std::int64_t model_bytes);

// Of the computer's memory, on an accelerator.
std::int64_t offloaded_bytes(const RunCosts& costs, const MemoryPlan& plan);

// What must fit. A run can do without previews, and what a GPU cannot encode the CPU does.
std::int64_t unavoidable_peak(const RunCosts& costs, const MemoryPlan& plan);

}  // namespace halftune
