#pragma once

#include <cstdint>

#include "base/block_set.h"

namespace halftune {

// What a pass through a model allocates and frees, in order, with no values. A trace makes one.
struct PassOutline {
  // Each makes at most one tensor, which is known by the operation's index. Sizes are in bytes.
  struct Operation {
    std::int64_t output = 0;
    bool needs_gradient = false;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> saved;    // for the backward pass
    std::int64_t saved_privately = 0;  // what no other operation sees
    std::int64_t forward_scratch = 0;
    std::int64_t backward_scratch = 0;
    std::int64_t trainables = 0;        // whose gradients it makes
    double work = 0;                    // of the forward pass, in floating-point operations
    std::vector<std::size_t> released;  // tensors that the model's code lets go of after it
  };

  struct Block {
    std::string path;
    std::size_t first = 0;
    std::size_t end = 0;
    std::int64_t weights = 0;  // that can be offloaded
    bool again = false;        // it has run before, with the same weights
  };

  std::vector<Operation> operations;
  std::vector<Block> blocks;  // in order
  std::int64_t weights = 0;   // frozen, with those of the blocks
};

struct BlockCost {
  std::string path;
  std::int64_t freed = 0;  // by recomputing it, until its backward pass
  double work = 0;         // of running it again
  std::int64_t weights = 0;
};

std::vector<BlockCost> block_costs(const PassOutline& pass);

// The frozen weights that stay on the device.
std::int64_t resident_weights(const PassOutline& pass, const BlockSet& offloaded);

// The most that the pass and its backward pass hold at once, beside the resident weights. The gradients of
// the trainables count as they arrive, unless the pass `accumulates` into ones that are already there.
std::int64_t peak_bytes(const PassOutline& pass, const BlockSet& recomputed, const BlockSet& offloaded,
                        bool accumulates = false);

}  // namespace halftune
