#include "app/cli/signal_relay.h"

#include <array>
#include <atomic>
#include <csignal>

#include "app/cli/commands.h"
#include "app/cli/output.h"
#include "base/process.h"

namespace halftune {
namespace {

std::array<std::atomic<bool>, NSIG> pending_signals;

void note_signal(int number) {
  pending_signals[number] = true;
  // Here, since the signal may come when only output is left to do.
  if (number != SIGUSR1 && number != SIGUSR2) stop_waiting_for_readers();
}

bool received(int number) { return pending_signals.at(number).exchange(false); }

}  // namespace

SignalRelay::SignalRelay(std::function<void()> before_quitting, Voice voice)
    : before_quitting_(std::move(before_quitting)), voice_(voice) {
  write_in_background();
  catch_stop_signals(note_signal);
  for (const int number : {SIGUSR1, SIGUSR2}) std::signal(number, note_signal);
}

std::vector<Command> SignalRelay::take_commands() {
  std::vector<Command> commands;
  if (received(SIGUSR1)) commands.push_back(Command::save);
  if (received(SIGUSR2)) commands.push_back(Command::preview);
  const bool interrupted = received(SIGINT);
  const auto now = std::chrono::steady_clock::now();
  // A wrapper script can pass one key press on twice.
  if (interrupted && asked_at_ && now - *asked_at_ > std::chrono::seconds(1)) {
    if (before_quitting_) before_quitting_();
    if (voice_ == Voice::aloud)
      write_to(Stream::errors, "\nQuit without saving. Earlier checkpoints are whole.\n");
    quit_now(exit_failed);
  }
  const bool ended = received(SIGTERM) || received(SIGHUP);
  attended_ = !ended && (asked_at_ ? attended_ : interrupted);
  if (!asked_at_ && (interrupted || ended)) {
    commands.push_back(Command::stop);
    asked_at_ = now;
    if (voice_ == Voice::aloud)
      write_to(Stream::errors, "\nStopping after this step. Press Ctrl-C again to quit without saving.\n");
  }
  return commands;
}

}  // namespace halftune
