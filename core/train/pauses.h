#pragma once

#include <functional>

#include "run/channel.h"

namespace halftune {

// A run pauses when it is asked to, and by itself where going on would lose work.
class Pauses {
 public:
  explicit Pauses(Channel& channel) : channel_(channel) {}

  bool asked_for() const { return asked_for_; }
  // Heeds Command::pause and Command::resume.
  void obey(Command command);

  // The work returns its problem, or nothing once it is done. Until then the run is paused, and the work is
  // tried again and again. Returns the problem if the run was stopped first.
  std::string wait_out(const std::function<std::string()>& work);

 private:
  bool gives_up() const { return channel_.stopping() && !channel_.holds_unsaved_runs(); }

  Channel& channel_;
  bool asked_for_ = false;
};

}  // namespace halftune
