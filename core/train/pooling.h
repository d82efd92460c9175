#pragma once

#include "device/out_of_memory.h"
#include "train/persistence.h"
#include "train/process_group.h"
#include "train/task.h"

// What the processes of a team put together in a step.
namespace halftune {

// The collective, which works in place, gets small tensors joined and large ones as they are.
void in_buckets(at::TensorList tensors, const std::function<void(const at::Tensor&)>& collective,
                const Persistence& persist);

using OwnParts = std::function<std::vector<PartLoss>(Channel&)>;

struct PooledParts {
  std::vector<PartLoss> parts;
  std::optional<Shortage> shortage;  // of some process: then all have it, and nothing was pooled
};

// What a step allocates between its own parts and its update, where no process can turn back alone.
std::vector<std::int64_t> pooling_bytes(const ProcessGroup& group, const Trainables& trainables);

// `own` takes the parts rank, rank + size, and so on, and leaves their gradients. Every process then has all
// the parts, in order, and the sum of the gradients. If one throws InputError, all do.
PooledParts pool_parts(ProcessGroup& group, const Trainables& trainables, const OwnParts& own,
                       const Persistence& persist, Channel& channel);

}  // namespace halftune
