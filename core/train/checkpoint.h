#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "base/error.h"
#include "nn/tensor_io.h"
#include "run/events.h"
#include "run/likeness.h"
#include "run/output_folder.h"
#include "train/loss_scaler.h"

namespace halftune {

// Tensors that are asked for one at a time, so that no second copy of them all is ever made.
struct TensorStream {
  TensorTable layout;  // types and shapes only
  std::function<at::Tensor(const std::string& name)> fetch;
};

TensorStream stream_of(const NamedTensors& tensors);

// What a run remembers beside the arithmetic of its steps.
struct Milestones {
  std::vector<RescueEvent> rescues;
  std::map<std::int64_t, double> validation_losses;  // by step
  std::set<std::int64_t> interim_steps;              // whose checkpoints were made by the clock
  std::map<std::int64_t, StepScore> scores;          // by step; an empty one is not to be scored again

  // Of the lowest validation loss. Step 0 is only the baseline, and means none.
  std::int64_t best_step() const {
    const auto best =
        std::min_element(validation_losses.upper_bound(0), validation_losses.end(),
                         [](const auto& one, const auto& other) { return one.second < other.second; });
    return best == validation_losses.end() ? 0 : best->first;
  }
};

struct Progress {
  std::int64_t step = 0;     // attempts, skipped ones too
  std::int64_t updates = 0;  // applied
  LossScaler scaler;
  std::int64_t hopeless_steps = 0;    // skipped in a row, for a reason that no lower scale can cure
  std::int64_t skipped_steps = 0;     // in a row, for any reason
  std::int64_t lost_steps = 0;        // whose loss was not finite, since the last rescue
  bool learned = false;               // some update had both a gradient and a rate
  std::int64_t averaged_updates = 0;  // that the moving average has seen
};

// Everything that a resume needs, in one safetensors file with a checksum.
template <typename Tensors>
struct CheckpointOf {
  Progress progress;
  Tensors trainables;
  Tensors optimizer;
  Tensors ema;         // under the trainables' names; empty if the run keeps no average
  nlohmann::json run;  // the engine's record of settings, plan and task; the trainer only carries it
  Milestones milestones;
  Tensors reference;  // as Task::reference
};

using Checkpoint = CheckpointOf<TensorTable>;

void write_checkpoint(const fs::path& path, const CheckpointOf<TensorStream>& checkpoint);

class LaterFormatError : public InputError {
 public:
  using InputError::InputError;
};

// All of the file could be read, and it is not what was written.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

// Throws one of the two above, or a plain InputError if the file cannot be read.
Checkpoint read_checkpoint(const fs::path& path);

// Checkpoint::run from the header alone, unchecked. Null if it cannot be read.
nlohmann::json peek_at_run(const fs::path& path);

// The same for Checkpoint::trainables. Empty if they cannot be read.
TensorTable peek_at_trainables(const fs::path& path);

// The newest checkpoint that is whole; unset if there are none at all. Warns of each damaged one.
// Throws InputError at one that cannot be read, which may be whole.
std::optional<Checkpoint> newest_checkpoint(const OutputFolder& output,
                                            const std::function<void(std::string)>& warn);

}  // namespace halftune
