#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "run/engine.h"

namespace halftune {

// Where the processes of a run find each other, and the c10d backends that they open from there.
class Meeting {
 public:
  // Returns once all have come. Throws RunError, or Interrupted.
  Meeting(RankInfo place, const Channel& channel);

  // Each needs a name of its own. With no patience, a collective waits for as long as it takes.
  c10::intrusive_ptr<c10d::Backend> open_gloo(const std::string& name,
                                              std::optional<std::chrono::minutes> patience) const;
  c10::intrusive_ptr<c10d::Backend> open_nccl() const;

  bool on_one_machine() const;

 private:
  void call_the_roll(const Channel& channel) const;

  RankInfo place_;
  c10::intrusive_ptr<c10d::Store> store_;
};

}  // namespace halftune
