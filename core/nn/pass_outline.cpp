#include "nn/pass_outline.h"

#include <algorithm>
#include <set>
#include <span>

namespace halftune {
namespace {

// Follows a pass as LibTorch runs it, counting references to each tensor.
class DryRun {
 public:
  DryRun(const PassOutline& pass, bool accumulates)
      : operations_(pass.operations),
        accumulates_(accumulates),
        references_(operations_.size()),
        has_gradient_(operations_.size()) {}

  // Operations that are run alike: a block, or what lies between two.
  struct Stretch {
    std::size_t first = 0;
    std::size_t end = 0;
    bool recomputed = false;
    std::int64_t fetched = 0;  // weights that are on the device only while it runs
  };

  void forward(const Stretch& stretch) {
    if (stretch.recomputed) for_each_input(stretch, [&](std::size_t input) { ++references_[input]; });
    for (std::size_t index = stretch.first; index < stretch.end; ++index) {
      compute(index, stretch.fetched, /*saves=*/!stretch.recomputed);
      for (const std::size_t tensor : operations_[index].released) release(tensor);
    }
  }

  void backward(const Stretch& stretch) {
    if (stretch.recomputed) run_again(stretch);
    for (std::size_t index = stretch.end; index-- > stretch.first;) differentiate(index, stretch.fetched);
    if (!stretch.recomputed) return;
    for (std::size_t index = stretch.first; index < stretch.end; ++index) {
      while (references_[index] > 0) release(index);
    }
    for_each_input(stretch, [&](std::size_t input) { release(input); });
  }

  std::int64_t peak() const { return peak_; }

 private:
  template <typename Visit>
  void for_each_input(const Stretch& stretch, const Visit& visit) const {
    for (std::size_t index = stretch.first; index < stretch.end; ++index) {
      for (const std::size_t input : operations_[index].inputs) {
        if (input < stretch.first) visit(input);
      }
    }
  }

  void release(std::size_t tensor) {
    if (--references_[tensor] == 0) live_ -= operations_[tensor].output;
  }

  void compute(std::size_t index, std::int64_t fetched, bool saves) {
    const PassOutline::Operation& operation = operations_[index];
    if (references_[index]++ == 0) live_ += operation.output;
    peak_ = std::max(peak_, live_ + fetched + operation.saved_privately + operation.forward_scratch);
    if (!saves || !operation.needs_gradient) return;
    live_ += operation.saved_privately;
    for (const std::size_t tensor : operation.saved) ++references_[tensor];
  }

  void run_again(const Stretch& stretch) {
    for (std::size_t index = stretch.first; index < stretch.end; ++index) {
      compute(index, stretch.fetched, /*saves=*/true);
      for (const std::size_t tensor : operations_[index].released) {
        if (tensor >= stretch.first) release(tensor);
      }
    }
  }

  void differentiate(std::size_t index, std::int64_t fetched) {
    const PassOutline::Operation& operation = operations_[index];
    if (!operation.needs_gradient) return;
    std::int64_t passing = fetched + operation.backward_scratch;
    (accumulates_ ? passing : live_) += operation.trainables;
    for (const std::size_t input : operation.inputs) {
      if (!operations_[input].needs_gradient) continue;
      // A second gradient is added to the first.
      (has_gradient_[input] ? passing : live_) += operations_[input].output;
      has_gradient_[input] = true;
    }
    peak_ = std::max(peak_, live_ + passing);
    live_ -= operation.saved_privately + (has_gradient_[index] ? operation.output : 0);
    for (const std::size_t tensor : operation.saved) release(tensor);
  }

  const std::vector<PassOutline::Operation>& operations_;
  bool accumulates_;
  std::vector<int> references_;
  std::vector<bool> has_gradient_;
  std::int64_t live_ = 0;
  std::int64_t peak_ = 0;
};

std::vector<DryRun::Stretch> stretches_of(const PassOutline& pass, const BlockSet& recomputed,
                                          const BlockSet& offloaded) {
  std::vector<DryRun::Stretch> stretches;
  std::size_t done = 0;
  std::size_t fetching_from = 0;
  std::int64_t last_fetched = 0;
  for (const PassOutline::Block& block : pass.blocks) {
    stretches.push_back({done, block.first});
    const bool trains =
        std::ranges::any_of(std::span(pass.operations).subspan(block.first, block.end - block.first),
                            &PassOutline::Operation::needs_gradient);
    stretches.push_back({block.first, block.end, trains && recomputed.contains(block.path)});
    done = block.end;
    if (block.weights == 0 || !offloaded.contains(block.path)) continue;
    // While one offloaded block runs the next is on its way, forward and backward.
    for (std::size_t index = last_fetched > 0 ? fetching_from : stretches.size() - 1;
         index < stretches.size(); ++index) {
      stretches[index].fetched = std::max(stretches[index].fetched, last_fetched + block.weights);
    }
    fetching_from = stretches.size() - 1;
    last_fetched = block.weights;
  }
  stretches.push_back({done, pass.operations.size()});
  for (std::size_t index = fetching_from; index < stretches.size(); ++index)
    stretches[index].fetched = std::max(stretches[index].fetched, last_fetched);
  return stretches;
}

}  // namespace

std::vector<BlockCost> block_costs(const PassOutline& pass) {
  std::vector<BlockCost> costs;
  for (const PassOutline::Block& block : pass.blocks) {
    BlockCost& cost =
        costs.emplace_back(BlockCost{.path = block.path, .weights = block.again ? 0 : block.weights});
    std::set<std::size_t> saved;
    for (std::size_t index = block.first; index < block.end; ++index) {
      const PassOutline::Operation& operation = pass.operations[index];
      cost.work += operation.work;
      if (!operation.needs_gradient) continue;
      cost.freed += operation.saved_privately;
      for (const std::size_t tensor : operation.saved) {
        if (tensor >= block.first && saved.insert(tensor).second)
          cost.freed += pass.operations[tensor].output;
      }
    }
  }
  return costs;
}

std::int64_t resident_weights(const PassOutline& pass, const BlockSet& offloaded) {
  std::int64_t bytes = pass.weights;
  for (const PassOutline::Block& block : pass.blocks)
    bytes -= offloaded.contains(block.path) && !block.again ? block.weights : 0;
  return bytes;
}

std::int64_t peak_bytes(const PassOutline& pass, const BlockSet& recomputed, const BlockSet& offloaded,
                        bool accumulates) {
  const std::vector<DryRun::Stretch> stretches = stretches_of(pass, recomputed, offloaded);
  DryRun run(pass, accumulates);
  for (const DryRun::Stretch& stretch : stretches) run.forward(stretch);
  for (std::size_t index = stretches.size(); index-- > 0;) run.backward(stretches[index]);
  return run.peak();
}

}  // namespace halftune
