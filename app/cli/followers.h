#pragma once

#include <list>

#include "app/cli/child_halftune.h"
#include "app/cli/commands.h"

// The processes of a run beyond the first.
namespace halftune {

// Those that the first starts on its own machine. None outlives this.
class Followers {
 public:
  Followers() = default;
  ~Followers();
  Followers(const Followers&) = delete;
  Followers& operator=(const Followers&) = delete;

  // Returns the file at which they meet. Throws RunError.
  fs::path start(const TrainArguments& arguments);

  // Whether one has failed since the last call.
  bool take_failure();

  // The run's last event, with what only the parent can know of why it ended.
  FinishedEvent explain(const FinishedEvent& finished);

  void kill_all() const;

 private:
  struct Child {
    Child(std::vector<std::string> arguments, int meeting);

    ChildHalftune process;
    std::optional<FinishedEvent> last_event;
    std::string ending;  // empty while it runs

    bool died() const { return !ending.empty() && !last_event; }
    bool failed() const { return died() || (last_event && last_event->status == Outcome::failed); }
  };

  // Returns whether any still runs.
  bool listen(std::chrono::milliseconds patience);

  std::list<Child> children_;
  int meeting_ = -1;
  bool failure_taken_ = false;
};

// The whole life of one of them, however it was started. It prints only what the first cannot.
FinishedEvent train_as_follower(const Engine& engine, const TrainArguments& arguments, const RankInfo& place);

}  // namespace halftune
