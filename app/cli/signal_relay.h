#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "run/events.h"

namespace halftune {

// Catches the signals that steer a run, and turns them into commands. So that they are always heard,
// nothing waits for output once there is one.
class SignalRelay {
 public:
  enum class Voice { aloud, silent };

  explicit SignalRelay(std::function<void()> before_quitting = {}, Voice voice = Voice::aloud);

  // Stop comes once. A second Ctrl-C ends the process here.
  std::vector<Command> take_commands();

  bool stopping() const { return asked_at_.has_value(); }
  // Somebody has pressed Ctrl-C, and so can mend what keeps the run from saving, or press it again.
  bool attended() const { return attended_; }

 private:
  std::function<void()> before_quitting_;
  Voice voice_;
  std::optional<std::chrono::steady_clock::time_point> asked_at_;
  bool attended_ = false;
};

}  // namespace halftune
