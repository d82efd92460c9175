#pragma once

#include <atomic>
#include <thread>

#include "distributed/backend.h"
#include "run/channel.h"

namespace halftune {

// Keeps the processes in touch from a thread of its own, whatever each is busy with. A stop asked of any goes
// to the first. The first to leave or die ends the run for all, and their channels are asked to stop.
class Lifeline {
 public:
  Lifeline(Backend backend, std::int64_t rank, Channel& channel);

  bool has_ended() const { return ended_; }

  // Must be called. Returns how the run as a whole ended. An error that the first process knows of is left
  // empty in the others.
  FinishedEvent leave(FinishedEvent own);

 private:
  void keep_in_touch();
  // Returns whether the run goes on.
  bool beat();

  Backend backend_;
  std::int64_t rank_;
  Channel& channel_;
  Mailbox<FinishedEvent> farewell_;
  FinishedEvent ending_;
  std::optional<std::int64_t> ended_by_;  // unset: by a loss
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace halftune
