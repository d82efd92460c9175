#pragma once

#include "history/history.h"
#include "run/engine.h"

namespace halftune {

// Writes one run's events to the history, and for TensorBoard if the run asks for that, on threads of its
// own. Nothing here throws, and only the ending waits: what a locked or damaged database
// will not take is kept beside it, and written once it can be.
class Recorder {
 public:
  // `job` is the queue's job that the run trains, if it is one.
  Recorder(const TrainRequest& request, Medium medium, const fs::path& file = history_file(),
           std::int64_t job = 0);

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
