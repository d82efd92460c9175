#include "app/cli/follow_job.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "app/cli/commands.h"
#include "app/cli/console_printer.h"
#include "app/cli/output.h"
#include "app/cli/signal_relay.h"
#include "app/cli/terminal.h"
#include "history/recorder.h"
#include "history/remote_control.h"
#include "power/keep_awake.h"
#include "run/event_json.h"

namespace halftune {
namespace {

FinishedEvent follow_events(const Worker::Job& job, Reporting reporting, const std::string& resume_hint,
                            std::optional<Recorder>& recorder, RemoteControl* remote, Followers* followers) {
  SignalRelay signals([&] {
    if (followers != nullptr) followers->kill_all();
  });
  if (reporting != Reporting::answer) let_reader_leave();
  ConsolePrinter console(resume_hint);
  const auto print = [&](const Event& event) {
    if (reporting == Reporting::json) return print_json(event_json(event));
    reporting == Reporting::answer ? console.print_answer(event) : console.print(event);
  };
  const auto print_recorder_warnings = [&] {
    if (!recorder) return;
    for (const std::string& message : recorder->take_warnings()) print(WarningEvent{message});
  };

  Worker worker(job);
  bool stdout_open = true;
  bool warned_before_stop = false;
  while (true) {
    const std::vector<Command> commands = signals.take_commands();
    // Ctrl-C gives up the unsaved steps only if it was known that they cannot be saved.
    worker.channel().hold_unsaved_runs(signals.attended() && !warned_before_stop);
    for (const Command command : commands) worker.channel().send(command);
    if (remote != nullptr) {
      for (const Command command : remote->take_commands()) worker.channel().send(command);
    }
    print_recorder_warnings();
    // The worker may be waiting for it to come.
    if (followers != nullptr && followers->take_failure()) worker.channel().send(Command::stop);
    for (Event& event : worker.channel().take_events(std::chrono::milliseconds(50))) {
      if (const auto* own = std::get_if<FinishedEvent>(&event); own != nullptr && followers != nullptr)
        event = followers->explain(*own);
      if (const auto* pause = std::get_if<PauseEvent>(&event); pause != nullptr && !signals.stopping())
        warned_before_stop = !pause->problem.empty();
      if (recorder) recorder->record(event);
      if (remote != nullptr) remote->follow(event);
      if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
        if (recorder) recorder->finish();
        print_recorder_warnings();
        print(event);
        if (finished->status == Outcome::failed) print_error(finished->error);
        return *finished;
      }
      print(event);
      if (stdout_has_failed() && std::exchange(stdout_open, false)) {
        print_warning("Standard output is closed or full. The work goes on without it.");
      }
    }
  }
}

}  // namespace

FinishedEvent follow_job(const Worker::Job& job, Reporting reporting) {
  std::optional<Recorder> none;
  return follow_events(job, reporting, "", none, nullptr, nullptr);
}

FinishedEvent follow_training(const Engine& engine, const std::function<TrainRequest()>& make_request,
                              bool json, const std::string& resume_hint, Followers* followers,
                              std::int64_t queued_job) {
  const KeepAwake awake;
  std::optional<Recorder> recorder;
  std::unique_ptr<RemoteControl> remote;
  Worker::Job job;
  try {
    const TrainRequest request = make_request();
    recorder.emplace(request, engine.medium(request.project.settings), history_file(), queued_job);
    remote = std::make_unique<RemoteControl>(request.project);
    job = [&engine, request](Channel& channel) { return engine.train(request, channel); };
  } catch (const std::exception&) {
    job = [fault = std::current_exception()](Channel&) -> FinishedEvent { std::rethrow_exception(fault); };
  }
  return follow_events(job, json ? Reporting::json : Reporting::console, resume_hint, recorder, remote.get(),
                       followers);
}

int exit_status(const FinishedEvent& finished) {
  if (finished.status != Outcome::failed) return exit_done;
  return finished.bad_input ? exit_bad_input : exit_failed;
}

}  // namespace halftune
