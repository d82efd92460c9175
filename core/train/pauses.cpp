#include "train/pauses.h"

#include <algorithm>

namespace halftune {

void Pauses::obey(Command command) {
  if (command != (asked_for_ ? Command::resume : Command::pause)) return;
  asked_for_ = !asked_for_;
  channel_.report(PauseEvent{asked_for_});
}

std::string Pauses::wait_out(const std::function<std::string()>& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Command> postponed;
  bool paused = false;
  std::string problem;
  for (bool answer_due = true;;) {
    const Clock::time_point start = Clock::now();
    problem = work();
    if (problem.empty() || gives_up()) break;
    if (answer_due) channel_.report(PauseEvent{.paused = true, .problem = problem});
    paused = true;

    // A try at a large checkpoint fills the disk while it lasts, so most of the time is left to others.
    const Clock::time_point next =
        Clock::now() + std::max<Clock::duration>(std::chrono::seconds(1), 5 * (Clock::now() - start));
    std::vector<Command> commands;
    while (commands.empty() && !gives_up() && Clock::now() < next)
      commands = channel_.take_commands(std::chrono::milliseconds(100));
    answer_due =
        std::ranges::count(commands, Command::save) + std::ranges::count(commands, Command::resume) > 0;
    postponed.insert(postponed.end(), commands.begin(), commands.end());
  }
  if (paused && problem.empty()) channel_.report(PauseEvent{asked_for_});
  for (const Command command : postponed) channel_.send(command);
  return problem;
}

}  // namespace halftune
