#pragma once

#include <map>
#include <optional>
#include <set>

#include "device/graphs.h"
#include "train/gradient_sums.h"
#include "train/inspection.h"

namespace halftune {

// The forward and backward passes of a step's parts, as a pair of graphs for each shape of their inputs. The
// first replay of a shape is checked against the eager passes. Where graphs fail, or shapes are too many, the
// passes are eager from then on. Once it knows a shape, it never waits for the device.
class ReplayedParts {
 public:
  // The task must stay loaded as it is.
  ReplayedParts(Task& task, const Trainables& trainables, bool records);

  // Whether the parts can be queued without a check.
  bool knows(const std::vector<PartInputs>& parts) const;

  struct Queued {
    std::vector<PartLoss> losses;
    Reached reached;
  };
  // Leaves the sum of their gradients, times the scale, in sums().
  Queued queue(const std::vector<PartInputs>& parts, double scale, Inspection* inspection);

  const GradientSums& sums() const { return *sums_; }

  bool holds_graphs() const { return graphs_.has_value(); }
  // Records an update beside those graphs, and keeps it unless the check throws.
  void record_update(const Reached& key, const std::function<void()>& work,
                     const std::function<void(const Replay&)>& check);
  // Null if there is none.
  const Replay* update(const Reached& key) const;

  // Gives all its memory back, for eager work. The shapes are recorded again as they come.
  void release();

 private:
  struct Recording {
    PartInputs inputs;  // on the device
    PartLoss loss;
    Reached reached;
    Replay forward, backward;
  };

  void drop_graphs();
  void unless_graphs_fail(const std::function<void()>& work);
  Recording& recording_of(const PartInputs& part);
  // Each adds the part's gradients to the sums, and the part to the result.
  void run_eagerly(const PartInputs& part, Queued& result, Inspection* inspection);
  void replay(const PartInputs& part, Queued& result, Inspection* inspection);
  // Returns what it left in the sums.
  Queued check(const PartInputs& part, Inspection* inspection);

  Task& task_;
  const Trainables& trainables_;
  bool records_;
  std::set<std::string> checked_;
  std::optional<GradientSums> sums_;
  at::Tensor scale_;
  std::optional<Graphs> graphs_;
  std::map<std::string, Recording> recordings_;
  std::map<Reached, Replay> updates_;
};

}  // namespace halftune
