#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/safetensors.h"
#include "train/loss_scaler.h"
#include "train/milestones.h"

namespace halftune {

struct Progress {
  std::int64_t step = 0;     // attempts, skipped ones too
  std::int64_t updates = 0;  // applied
  LossScaler scaler;
  std::int64_t hopeless_steps = 0;  // skipped in a row, for a reason that no lower scale can cure
  std::int64_t skipped_steps = 0;   // in a row, for any reason
};

// Everything that a resume needs, in one safetensors file with a checksum.
struct Checkpoint {
  Progress progress;
  TensorTable trainables;
  TensorTable optimizer;
  nlohmann::json run;  // the engine's record of settings, plan and task; the trainer only carries it
  Milestones milestones;
};

void write_checkpoint(const fs::path& path, const Checkpoint& checkpoint);

class LaterFormatError : public InputError {
 public:
  using InputError::InputError;
};

// Throws InputError if the file is damaged, and LaterFormatError if a later release wrote it.
Checkpoint read_checkpoint(const fs::path& path);

}  // namespace halftune
