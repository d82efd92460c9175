#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>

#include "device/graphs.h"
#include "train/gradient_sums.h"
#include "train/inspection.h"

namespace halftune {

// The forward and backward passes of a step's parts, as a pair of graphs for each shape of their inputs. The
// first replay of a shape is checked against the eager passes, and so is the first after a release. It never
// waits for the device otherwise.
class ReplayedParts {
 public:
  // The task must stay loaded as it is.
  ReplayedParts(Task& task, const Trainables& trainables) : task_(task), trainables_(trainables) {}

  // Until graphs fail, or shapes are too many.
  bool is_in_use() const { return in_use_; }
  // Whether the parts can be queued without a check.
  bool knows(const std::vector<PartInputs>& parts) const;

  // Leaves the sum of their gradients, times the scale, with the trainables. If it returns nothing, it holds
  // no memory, and the parts are for eager passes.
  std::optional<std::vector<PartLoss>> queue(const std::vector<PartInputs>& parts, const at::Tensor& scale,
                                             Inspection* inspection);

  bool lacks_update() const { return graphs_ && !update_; }
  // Records an update beside the passes, and keeps it unless the check throws.
  void record_update(const std::function<void()>& work, const std::function<void(const Replay&)>& check);
  // Empty if there is none.
  const Replay& update() const { return update_; }

  // Gives all its memory back, for eager work. The shapes are recorded again as they come.
  void release();

 private:
  struct Queued {
    void add(const PartInputs& part, const PartLoss& loss, const Reached& own);

    std::vector<PartLoss> losses;
    Reached reached;
  };

  struct Recording {
    PartInputs inputs;  // on the device
    PartLoss loss;
    Reached reached;
    Replay forward, backward;
  };

  void drop_graphs();
  void unless_graphs_fail(const std::function<void()>& work);
  Recording& recording_of(const PartInputs& part);
  // Each of these clears the sums, and returns what it left in them.
  Queued run_eagerly(const PartInputs& part, Inspection* inspection);
  Queued replay(std::span<const PartInputs> parts, Inspection* inspection);
  Queued check(const PartInputs& part, Inspection* inspection);
  std::optional<Queued> run(const std::vector<PartInputs>& parts, Inspection* inspection);

  Task& task_;
  const Trainables& trainables_;
  bool in_use_ = true;
  bool must_recheck_ = false;
  std::size_t parts_met_ = 0;
  std::set<std::string> checked_;
  std::optional<GradientSums> sums_;
  at::Tensor scale_;
  std::optional<Graphs> graphs_;
  std::map<std::string, Recording> recordings_;
  Replay update_;
};

}  // namespace halftune
