#include <nlohmann/json.hpp>

#include <csignal>
#include <thread>

#include "app/cli/child_halftune.h"
#include "app/cli/commands.h"
#include "app/cli/console_printer.h"
#include "app/cli/output.h"
#include "app/cli/signal_relay.h"
#include "app/cli/terminal.h"
#include "history/queue_runner.h"
#include "power/keep_awake.h"
#include "run/event_json.h"

namespace halftune {
namespace {

constexpr auto queue_poll_time = std::chrono::milliseconds(100);
constexpr auto queue_report_time = std::chrono::milliseconds(500);

// Trains one job after another, each in a child.
class QueueLoop {
 public:
  int run() {
    let_reader_leave();
    const KeepAwake awake;
    wait_for_earlier_child();
    bool any_failed = false;
    while (!stopping()) {
      std::optional<QueuedJob> job;
      insist([&] { job = runner_.take_job(); });
      if (!job) break;
      print_line(concat("Job ", job->id, ": ", job->name, ", from ", short_path(job->project)));
      train(*job);
      insist([&] { runner_.report_end(*job); });
      if (job->status == JobStatus::failed) print_error(concat("Job ", job->id, " failed. ", job->error));
      if (job->status == JobStatus::cancelled) print_line(concat("Job ", job->id, " is cancelled."));
      any_failed = any_failed || job->status == JobStatus::failed;
    }
    if (stopping()) stop_waiting_for_readers();
    print_line(stopping() ? "The queue is stopped. halftune queue run resumes it." : "No job is waiting.");
    return any_failed ? exit_failed : exit_done;
  }

 private:
  // What the child has said, and been told.
  struct ChildState {
    ConsolePrinter console{/*resume_hint=*/""};
    bool listens = false;  // its signal handlers are in place
    bool withdrawn = false;
    std::optional<FinishedEvent> finished;
    std::chrono::steady_clock::time_point next_report;
  };

  bool stopping() {
    signals_.take_commands();
    attempt([&] { asked_to_stop_ = asked_to_stop_ || runner_.asked_to_stop(); });
    return asked_to_stop_ || signals_.stopping();
  }

  void wait_for_earlier_child() {
    if (runner_.earlier_child_has_ended()) return;
    print_line("Waiting for the job of an earlier runner to save and stop.");
    while (!runner_.earlier_child_has_ended() && !stopping()) std::this_thread::sleep_for(queue_poll_time);
  }

  void train(QueuedJob& job) {
    ChildHalftune& child = child_.emplace(train_arguments(job), runner_.child_descriptor());
    ChildState state;
    while (child.is_talking()) {
      for (const std::string& line : child.read_lines(queue_poll_time)) {
        if (const auto event = event_in(line)) follow(*event, job, state);
      }
      exchange_with_queue(job, state);
      for (const Command command : signals_.take_commands()) {
        if (command == Command::save && state.listens) child.send_signal(SIGUSR1);
        if (command == Command::preview && state.listens) child.send_signal(SIGUSR2);
      }
      if (asked_to_stop_ || signals_.stopping() || state.withdrawn) child.send_signal(SIGTERM);
    }
    const std::string ending = child.wait();
    state.console.clear_status();
    conclude(job, state, ending);
  }

  static void follow(const Event& event, QueuedJob& job, ChildState& state) {
    state.console.print(event);
    state.listens = true;
    if (const auto* started = std::get_if<StartedEvent>(&event)) {
      job.step = started->step;
      job.steps = started->steps;
      state.next_report = {};
    }
    if (const auto* step = std::get_if<StepEvent>(&event)) job.step = step->step;
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) state.finished = *finished;
  }

  void exchange_with_queue(const QueuedJob& job, ChildState& state) {
    if (std::chrono::steady_clock::now() < state.next_report) return;
    attempt([&] {
      asked_to_stop_ = runner_.asked_to_stop();
      state.withdrawn = state.withdrawn || runner_.is_withdrawn(job);
      runner_.report_progress(job);
    });
    state.next_report = std::chrono::steady_clock::now() + queue_report_time;
  }

  void conclude(QueuedJob& job, const ChildState& state, const std::string& ending) {
    if (state.finished && state.finished->status != Outcome::stopped) {
      job.status = state.finished->status == Outcome::completed ? JobStatus::completed : JobStatus::failed;
      job.error = state.finished->error;
    } else if (stopping()) {
      job.status = JobStatus::waiting;
    } else if (state.withdrawn || state.finished) {
      // Whoever stopped the child alone does not want it started again at once.
      job.status = JobStatus::cancelled;
    } else {
      job.status = JobStatus::failed;
      job.error =
          concat("It crashed: its process ", ending, ". Retry it to resume from its newest checkpoint.");
    }
  }

  // A locked or damaged database must not disturb the job that is training.
  void attempt(const std::function<void()>& use_database) {
    try {
      use_database();
    } catch (const RunError& error) {
      warn_once(error.what());
    }
  }

  // Between jobs there is nothing to do but wait for it.
  void insist(const std::function<void()>& use_database) {
    while (true) {
      try {
        return use_database();
      } catch (const RunError& error) {
        if (QueueRunner::is_final(error) || stopping()) throw;
        warn_once(error.what());
        std::this_thread::sleep_for(queue_report_time);
      }
    }
  }

  void warn_once(const std::string& message) {
    if (std::exchange(last_warning_, message) != message) print_warning(message);
  }

  QueueRunner runner_;
  std::optional<ChildHalftune> child_;
  SignalRelay signals_{[this] {
    if (child_) child_->send_signal(SIGKILL);
  }};
  bool asked_to_stop_ = false;
  std::string last_warning_;
};

}  // namespace

int queue_run_command() { return QueueLoop().run(); }

}  // namespace halftune
