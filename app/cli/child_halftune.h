#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "run/events.h"

namespace halftune {

// This program again, as a child. It gets SIGTERM when the thread that made it dies, however that happens,
// and has a process group of its own, so the terminal's signals reach only the parent.
class ChildHalftune {
 public:
  // Whether its stderr is kept for its last words, or is the parent's own.
  enum class Errors { kept, shared };

  // The child keeps `shared_descriptor` open. Throws RunError.
  ChildHalftune(std::vector<std::string> arguments, int shared_descriptor, Errors errors = Errors::kept);

  // Asks it to stop, and waits.
  ~ChildHalftune();
  ChildHalftune(const ChildHalftune&) = delete;
  ChildHalftune& operator=(const ChildHalftune&) = delete;

  // The whole lines of its stdout that arrive within that time.
  std::vector<std::string> read_lines(std::chrono::milliseconds patience);

  bool is_talking() const { return output_.descriptor >= 0 || errors_.descriptor >= 0; }
  void send_signal(int number) const;

  // Waits, and says how it ended: "exited with status 127: LAST WORDS".
  std::string wait();

 private:
  struct Pipe {
    Pipe();
    ~Pipe();
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;

    void read_some();

    int descriptor = -1;
    int childs_end = -1;
    std::string text;
  };

  Pipe output_;
  Pipe errors_;
  pid_t id_ = -1;
};

// Unset if a child's line is no event.
std::optional<Event> event_in(const std::string& line);

}  // namespace halftune
