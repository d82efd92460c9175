#include "app/cli/follow_job.h"

#include <nlohmann/json.hpp>

#include <csignal>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console_printer.h"
#include "app/cli/terminal.h"
#include "run/event_json.h"

namespace halftune {
namespace {

using Clock = std::chrono::steady_clock;

std::array<std::atomic<bool>, NSIG> pending_signals;

void note_signal(int number) { pending_signals[number] = true; }

bool received(int number) { return pending_signals.at(number).exchange(false); }

class SignalRelay {
 public:
  SignalRelay() {
    for (const int number : {SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) std::signal(number, note_signal);
    // Under nohup, a closed terminal is not a reason to stop.
    if (std::signal(SIGHUP, note_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
  }

  void relay(Channel& channel) {
    if (received(SIGUSR1)) channel.send(Command::save);
    if (received(SIGUSR2)) channel.send(Command::preview);
    const bool interrupted = received(SIGINT);
    // A wrapper script can pass one key press on twice.
    if (interrupted && channel.stopping() && Clock::now() - asked_at_ > std::chrono::seconds(1)) {
      std::cerr << "\nQuit without saving. Earlier checkpoints are whole.\n";
      std::_Exit(exit_failed);
    }
    if (!channel.stopping() && (interrupted || received(SIGTERM) || received(SIGHUP))) {
      channel.send(Command::stop);
      asked_at_ = Clock::now();
      std::cerr << "\nStopping after this step. Press Ctrl-C again to quit without saving.\n";
    }
  }

 private:
  Clock::time_point asked_at_;
};

}  // namespace

FinishedEvent follow_job(const Worker::Job& job, bool json) {
  SignalRelay signals;
  ConsolePrinter console;
  Worker worker(job);
  while (true) {
    signals.relay(worker.channel());
    for (const Event& event : worker.channel().take_events(std::chrono::milliseconds(50))) {
      json ? print_json(event_json(event)) : console.print(event);
      if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
        if (finished->status == Outcome::failed) print_error(finished->error);
        return *finished;
      }
    }
  }
}

int exit_status(const FinishedEvent& finished) {
  if (finished.status != Outcome::failed) return exit_done;
  return finished.bad_input ? exit_bad_input : exit_failed;
}

}  // namespace halftune
