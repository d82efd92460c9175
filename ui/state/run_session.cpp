#include "ui/state/run_session.h"

#include <ctime>
#include <limits>

namespace halftune {
namespace {

constexpr int poll_milliseconds = 100;
constexpr int announcement_milliseconds = 1000;

bool can_wait(const Event& event) {
  return std::holds_alternative<StepEvent>(event) || std::holds_alternative<InspectionEvent>(event) ||
         std::holds_alternative<ProgressEvent>(event);
}

}  // namespace

RunSession::RunSession(const Engine& engine) : engine_(engine) {
  poll_.setInterval(poll_milliseconds);
  connect(&poll_, &QTimer::timeout, this, &RunSession::take_events);
}

void RunSession::show(RunLog log) {
  if (active()) return;
  // News of a run in another program leaves zooms, selections and fields as they are.
  const bool continues = log_.stored_status == RunStatus::running && log.stored_id == log_.stored_id &&
                         log.step() >= log_.step() && log.lines.size() >= log_.lines.size();
  log_ = std::move(log);
  const bool awaited = remote_state_ == RunState::stopping ||
                       (remote_state_ == RunState::pausing && log_.remote == RemoteState::training);
  if (log_.remote == RemoteState::unreachable) {
    remote_state_ = RunState::idle;
  } else if (!continues || !awaited) {
    remote_state_ = log_.remote == RemoteState::paused ? RunState::paused : RunState::training;
  }
  if (!continues) Q_EMIT replaced();
  Q_EMIT log_changed();
  Q_EMIT state_changed();
}

void RunSession::start(const Project& project) {
  if (active()) return;
  show({.project = project, .medium = engine_.medium(project.settings)});
  prepare({.project = project});
}

void RunSession::resume(const Project& project) {
  if (!active()) prepare({.project = project, .resume = true});
}

// Through the chores, so that the record of the run before is closed first.
void RunSession::prepare(const TrainRequest& request) {
  log_.finished.reset();
  log_.stored_status.reset();
  log_.stored_id.reset();
  // Until its record is closed, nothing stored is newer.
  log_.as_of = std::numeric_limits<std::int64_t>::max();
  enter(RunState::preparing);
  chores_.append(
      [named = request]() mutable {
        OutputSettings& output = named.project.settings.output;
        if (!named.resume) output.name = OutputFolder{output.dir, output.name}.unused_name();
        return named;
      },
      [this](const TrainRequest& named) { launch(named); },
      // The engine will meet the same folder, and say plainly what is wrong with it.
      [this, request](const QString&) { launch(request); });
}

void RunSession::launch(const TrainRequest& request) {
  log_.project = request.project;
  recorder_ = std::make_shared<Recorder>(request, log_.medium);
  worker_ = std::make_unique<Worker>([this, request](Channel& channel) {
    yield_to_the_window();
    return engine_.train(request, channel);
  });
  worker_->channel().hold_unsaved_runs(true);
  if (state_ == RunState::stopping) worker_->channel().send(Command::stop);
  poll_.start();
  Q_EMIT log_changed();
}

void RunSession::send_to_other_program(Command command) {
  if (remote_state_ == RunState::idle || !send_remotely(log_.project, command)) return;
  if (command == Command::stop) remote_state_ = RunState::stopping;
  if (command == Command::pause) remote_state_ = RunState::pausing;
  if (command == Command::resume) remote_state_ = RunState::training;
  Q_EMIT state_changed();
}

void RunSession::send(Command command) {
  if (!active()) return send_to_other_program(command);
  if (worker_) worker_->channel().send(command);
  if (command == Command::stop) enter(RunState::stopping);
  if (command == Command::pause && state_ == RunState::training) enter(RunState::pausing);
  if (command == Command::resume && state_ == RunState::pausing) enter(RunState::training);
}

void RunSession::give_up_saving() {
  if (worker_) worker_->channel().hold_unsaved_runs(false);
  send(Command::stop);
}

void RunSession::remark(const std::string& text, bool is_warning) {
  log_.lines.push_back({text, is_warning});
  Q_EMIT log_changed();
}

void RunSession::take_events() {
  for (const std::string& warning : recorder_->take_warnings()) remark(warning, true);
  bool urgent = !since_announced_.isValid() || since_announced_.hasExpired(announcement_milliseconds);
  for (const Event& event : worker_->channel().take_events()) {
    recorder_->record(event);
    log_.add(event);
    if (const auto* last = std::get_if<FinishedEvent>(&event)) return finish(*last);
    follow(event);
    unannounced_ = true;
    urgent = urgent || !can_wait(event);
  }
  if (!urgent || !std::exchange(unannounced_, false)) return;
  since_announced_.start();
  Q_EMIT log_changed();
}

void RunSession::follow(const Event& event) {
  const auto* progress = std::get_if<ProgressEvent>(&event);
  activity_ = progress != nullptr ? std::optional(*progress) : std::nullopt;
  const auto* pause = std::get_if<PauseEvent>(&event);
  if (pause != nullptr && (std::exchange(has_problem_, !pause->problem.empty()) || has_problem_))
    Q_EMIT cannot_save(QString::fromStdString(pause->problem));
  if (state_ == RunState::stopping) return;
  if (std::holds_alternative<StartedEvent>(event)) enter(RunState::training);
  if (pause != nullptr) enter(pause->paused ? RunState::paused : RunState::training);
}

void RunSession::finish(const FinishedEvent& event) {
  poll_.stop();
  worker_.reset();
  activity_.reset();
  has_problem_ = false;
  // Closing the record may wait for a locked database.
  chores_.append([recorder = std::move(recorder_)]() mutable { recorder.reset(); },
                 [this] {
                   if (!active() && !log_.stored_id) log_.as_of = std::time(nullptr);
                   Q_EMIT recorded();
                 });
  enter(RunState::idle);
  Q_EMIT log_changed();
  Q_EMIT finished(event);
}

void RunSession::enter(RunState state) {
  if (std::exchange(state_, state) != state) Q_EMIT state_changed();
}

}  // namespace halftune
