#pragma once

#include <QAction>

#include "ui/state/studio.h"

namespace halftune {

// What a person can do to a run, as actions that menus and pages share, and what they are told at its end.
class RunControls final : public QObject {
 public:
  RunControls(Studio& studio, QWidget* window);

  // A new run with exactly these settings.
  void run_again(const Project& project);

  QAction* start;
  QAction* resume;
  QAction* pause;
  QAction* stop;
  QAction* save;
  QAction* preview;

 private:
  QAction* make_action(const QString& text, const QString& icon, const QString& keys, const QString& tip,
                       const std::function<void()>& act);
  bool can_resume() const;
  void follow_state();
  void when_machine_is_free(const Studio::Then& then);
  void resume_shown_run();
  void choose_settings_and_resume();
  void try_again();
  void announce(const FinishedEvent& event);

  Studio& studio_;
  QWidget* window_;
  Background history_;
};

}  // namespace halftune
