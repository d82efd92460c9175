#pragma once

#include <QElapsedTimer>
#include <QTimer>

#include "history/recorder.h"
#include "run/worker.h"
#include "ui/common/background.h"
#include "ui/state/run_log.h"

namespace halftune {

// Pausing and stopping last until the step in hand ends.
enum class RunState { idle, preparing, training, pausing, paused, stopping };

// The run that the window shows, and its worker while it trains.
class RunSession final : public QObject {
  Q_OBJECT

 public:
  explicit RunSession(const Engine& engine);

  RunState state() const { return state_; }
  bool active() const { return state_ != RunState::idle; }
  // The same, or else that of the run in view, if it trains in another program that takes commands.
  RunState shown_state() const { return active() ? state_ : remote_state_; }
  const RunLog& log() const { return log_; }
  // Work other than a step, if that is what the worker is doing.
  const std::optional<ProgressEvent>& activity() const { return activity_; }

  // These three do nothing while a run is active. A new run takes a name that has no results yet.
  void show(RunLog log);
  void start(const Project& project);
  void resume(const Project& project);

  // To the run in view, wherever it trains.
  void send(Command command);
  // After `cannot_save`: ends the run without its last steps.
  void give_up_saving();
  // Adds a line to the log in view.
  void remark(const std::string& text, bool is_warning = false);

 Q_SIGNALS:
  void state_changed();
  // The log is another run's.
  void replaced();
  // At most about once a second for steps, since drawing takes time from a run on the CPU.
  void log_changed();
  // The run is held in memory, and keeps trying. The problem is empty once it is mended.
  void cannot_save(const QString& problem);
  void finished(const halftune::FinishedEvent& event);
  // The history holds all of the run that ended.
  void recorded();

 private:
  void prepare(const TrainRequest& request);
  void send_to_other_program(Command command);
  void launch(const TrainRequest& request);
  void take_events();
  void follow(const Event& event);
  void finish(const FinishedEvent& event);
  void enter(RunState state);

  const Engine& engine_;
  RunState state_ = RunState::idle;
  RunState remote_state_ = RunState::idle;
  RunLog log_;
  std::optional<ProgressEvent> activity_;
  bool unannounced_ = false;
  bool has_problem_ = false;
  QElapsedTimer since_announced_;
  QTimer poll_;
  Background chores_;
  std::shared_ptr<Recorder> recorder_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace halftune
