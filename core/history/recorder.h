#pragma once

#include "history/history.h"
#include "run/engine.h"

namespace halftune {

// Writes one run's events to the history, and for TensorBoard if the run asks for that, on threads of its
// own. Nothing here throws, and only the ending waits: a locked or damaged database costs the record at
// worst, never the run.
class Recorder {
 public:
  Recorder(const TrainRequest& request, Medium medium, const fs::path& file = history_file());

  // Writes what is left. Waits a few seconds at most for a locked database.
  ~Recorder();

  void record(const Event& event);

  // Ends as the destructor does, for a caller that wants the last warnings. Later events are ignored.
  void finish();

  // Problems with writing that have not been taken yet, each reported once.
  std::vector<std::string> take_warnings();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace halftune
