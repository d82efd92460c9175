#pragma once

#include <chrono>

#include "run/events.h"

namespace halftune {

// Shows a run to a person: one status line that is redrawn on a terminal, and printed now and then in a log.
class ConsolePrinter {
 public:
  // `resume_hint` is the sentence that tells how to go on after a stop, if there is one.
  explicit ConsolePrinter(std::string resume_hint);
  void print(const Event& event);
  // Only what a model wrote, and progress on a terminal.
  void print_answer(const Event& event);
  void clear_status();

 private:
  void show(const ProgressEvent& event);
  void show(const StartedEvent& event);
  void show(const StepEvent& event);
  void show(const BlocksEvent& /*event*/) {}
  void show(const InspectionEvent& /*event*/) {}
  void show(const PreviewEvent& event);
  void show(const CheckpointEvent& event);
  void show(const ValidationEvent& event);
  void show(const SuggestionEvent& /*event*/) {}  // the last event has it
  void show(const SourceLossesEvent& event);
  void show(const RescueEvent& /*event*/) {}  // a warning tells of it
  void show(const MemoryPlanEvent& event) { show(WarningEvent{event.in_words()}); }
  void show(const PauseEvent& event);
  void show(const WarningEvent& event);
  void show(const FinishedEvent& event);

  void status(const std::string& text, bool important);
  void note(const std::string& text);

  std::string resume_hint_;
  bool interactive_;
  bool status_visible_ = false;
  std::chrono::steady_clock::time_point last_status_;
  std::string activity_;
  std::int64_t steps_ = 0;
  std::int64_t steps_seen_ = 0;
  double mean_seconds_ = 0;
  double mean_tokens_ = 0;
  double mean_loss_ = 0;
  double mean_margin_ = 0;
  double mean_win_rate_ = 0;
  std::vector<std::string> hard_images_;
};

}  // namespace halftune
