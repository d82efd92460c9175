#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "project/settings.h"
#include "run/channel.h"

namespace halftune {

// Writes one run's events for TensorBoard on a thread of its own, if output.tensorboard asks for that.
// Nothing here throws: the first failure becomes a warning, and ends the writing.
class TensorBoardLog {
 public:
  // `warnings` must outlive it.
  TensorBoardLog(const OutputSettings& output, Mailbox<std::string>& warnings);
  ~TensorBoardLog() { finish(); }

  void record(const Event& event);

  // Writes what is left. Later events are ignored.
  void finish();

 private:
  struct TimedEvent {
    Event event;
    double wall_time = 0;
  };

  void keep_writing(const fs::path& folder);
  void give_up(const std::exception& error);

  Mailbox<std::string>& warnings_;
  Mailbox<std::optional<TimedEvent>> arrived_;  // unset: the end
  std::atomic<bool> writing_;
  std::thread thread_;
};

}  // namespace halftune
