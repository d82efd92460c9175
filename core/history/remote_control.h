#pragma once

#include "history/history.h"

// Lets another program of the same user command a run, through a named pipe beside the history. A run is
// named by the project with which it was started. Nothing here throws or waits.
namespace halftune {

enum class RemoteState { unreachable, training, paused };

// The run's end.
class RemoteControl {
 public:
  explicit RemoteControl(const Project& project);
  ~RemoteControl();
  RemoteControl(const RemoteControl&) = delete;
  RemoteControl& operator=(const RemoteControl&) = delete;

  // It listens from the StartedEvent on, when no other run can have the same output.
  void follow(const Event& event);
  std::vector<Command> take_commands() const;

 private:
  fs::path pipe_;
  int descriptor_ = -1;
};

RemoteState remote_state(const Project& project);

// Whether the run was there to take it.
bool send_remotely(const Project& project, Command command);

}  // namespace halftune
