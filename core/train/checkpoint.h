#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "run/output_folder.h"
#include "train/loss_scaler.h"
#include "train/milestones.h"
#include "train/tensor_stream.h"

namespace halftune {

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
