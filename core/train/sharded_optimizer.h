#pragma once

#include <set>

#include "train/checkpoint.h"
#include "train/optimizer.h"
#include "train/process_group.h"

namespace halftune {

// Each trainable has one owner in the group, which alone holds its optimizer state, updates it and hands the
// result to any others that hold it too. Seen from the first process, it is one whole optimizer.
class ShardedOptimizer {
 public:
  // Every process starts from the first's values.
  ShardedOptimizer(const Trainables& trainables, OptimizerOptions options, ProcessGroup& group);

  void apply(std::int64_t update, double learning_rate, const Persistence& persist);
  std::int64_t scratch_bytes() const { return own_->scratch_bytes(); }
  double effective_rate(double learning_rate) const { return own_->effective_rate(learning_rate); }
  // Null in a group.
  Optimizer* unshared() { return group_.size() == 1 ? own_.get() : nullptr; }

  // All of it, for the first process. The others' comes a run at a time, as it is asked for.
  TensorStream state() const;
  // The others' answer to GroupCommand::send_state. Returns the run's bytes.
  at::Tensor pass_state(const nlohmann::json& details) const;

  // Takes this process's share of a whole state.
  void restore(TensorTable stored);

 private:
  // Where a tensor of state is to be had.
  struct Place {
    std::int64_t owner = 0;
    std::int64_t run = 0;
    std::int64_t run_bytes = 0;
    std::int64_t offset = 0;
    std::string dtype;
    Shape shape;
    NLOHMANN_DEFINE_TYPE_INTRUSIVE(Place, owner, run, run_bytes, offset, dtype, shape)
  };

  void map_state();

  ProcessGroup& group_;
  at::Device device_;
  std::vector<std::vector<at::Tensor>> shards_;  // the trainables of each rank
  std::unique_ptr<Optimizer> own_;
  std::vector<std::vector<at::Tensor>> own_runs_;  // of the state that the first lacks
  std::map<std::string, Place> places_;            // of all the state that the first lacks
  std::set<std::string> state_names_;
};

}  // namespace halftune
