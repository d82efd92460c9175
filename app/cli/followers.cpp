#include "app/cli/followers.h"

#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "app/cli/output.h"
#include "app/cli/signal_relay.h"
#include "app/cli/terminal.h"
#include "power/keep_awake.h"
#include "run/event_json.h"
#include "run/worker.h"

namespace halftune {

Followers::Child::Child(std::vector<std::string> arguments, int meeting)
    : process(std::move(arguments), meeting, ChildHalftune::Errors::shared) {}

Followers::~Followers() {
  kill_all();
  if (meeting_ >= 0) ::close(meeting_);
}

// They write nothing that a kill could spoil.
void Followers::kill_all() const {
  for (const Child& child : children_) child.process.send_signal(SIGKILL);
}

fs::path Followers::start(const TrainArguments& arguments) {
  // A file with no name, which no kill can leave behind.
  meeting_ = ::memfd_create("halftune-meeting", MFD_CLOEXEC);
  if (meeting_ < 0)
    throw RunError("The processes cannot be started: ", std::strerror(errno), ". Close other programs.");
  std::string file = concat("/proc/self/fd/", meeting_);
  for (std::int64_t rank = 1; rank < arguments.processes; ++rank) {
    std::vector<std::string> words = {"train",          fs::absolute(arguments.project.path),
                                      "--processes",    concat(*arguments.processes),
                                      "--rank",         concat(rank),
                                      "--meeting-file", file};
    for (const std::string& setting : arguments.project.overrides)
      words.insert(words.end(), {"--set", setting});
    children_.emplace_back(std::move(words), meeting_);
  }
  return file;
}

bool Followers::listen(std::chrono::milliseconds patience) {
  for (Child& child : children_) {
    if (!child.ending.empty()) continue;
    for (const std::string& line : child.process.read_lines(patience)) {
      const auto event = event_in(line);
      if (event && std::holds_alternative<FinishedEvent>(*event))
        child.last_event = std::get<FinishedEvent>(*event);
    }
    if (!child.process.is_talking()) child.ending = child.process.wait();
  }
  return std::ranges::any_of(children_, [](const Child& child) { return child.ending.empty(); });
}

bool Followers::take_failure() {
  listen({});
  return std::ranges::any_of(children_, &Child::failed) && !std::exchange(failure_taken_, true);
}

FinishedEvent Followers::explain(const FinishedEvent& finished) {
  const bool interrupted_by_us = finished.status == Outcome::stopped && failure_taken_;
  if (finished.bad_input || (finished.status != Outcome::failed && !interrupted_by_us)) return finished;
  // A connection closes a little before its process can be waited for.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (listen(std::chrono::milliseconds(10)) && std::ranges::none_of(children_, &Child::died) &&
         std::chrono::steady_clock::now() < deadline)
    continue;
  for (std::int64_t rank = 1; const Child& child : children_) {
    if (child.died()) {
      return {.status = Outcome::failed,
              .step = finished.step,
              .error = concat("The process of rank ", rank, " ", child.ending,
                              ". Earlier checkpoints are whole: run it again with --resume.")};
    }
    // It never reached the meeting.
    if (interrupted_by_us && child.failed()) return *child.last_event;
    ++rank;
  }
  return finished;
}

FinishedEvent train_as_follower(const Engine& engine, const TrainArguments& arguments,
                                const RankInfo& place) {
  const bool is_child = !place.meeting_file.empty();
  const auto quit_if_orphaned = [&, parent = ::getppid()] {
    if (!is_child || ::getppid() == parent) return;
    if (place.rank == 1)
      print_error(
          "The first process of this run has died. Earlier checkpoints are whole: run it again with "
          "--resume.");
    quit_now(exit_failed);
  };
  SignalRelay signals({}, SignalRelay::Voice::silent);
  let_reader_leave();
  // A launcher's process may be on another machine than the first.
  std::optional<KeepAwake> awake;
  if (!is_child && place.local_rank == 0) awake.emplace();
  Worker worker([&](Channel& channel) {
    return engine.train({.project = arguments.project.load(), .place = place}, channel);
  });
  while (true) {
    quit_if_orphaned();
    if (std::ranges::count(signals.take_commands(), Command::stop) > 0) worker.channel().send(Command::stop);
    for (const Event& event : worker.channel().take_events(std::chrono::milliseconds(50))) {
      const auto* finished = std::get_if<FinishedEvent>(&event);
      if (finished == nullptr) continue;
      if (is_child) print_json(event_json(event));
      if (finished->error.empty()) return *finished;
      if (is_child) {
        // A parent's connections close before it is seen to be gone.
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
        quit_if_orphaned();
      } else {
        print_error(concat("Rank ", place.rank, ": ", finished->error));
      }
      return *finished;
    }
  }
}

}  // namespace halftune
