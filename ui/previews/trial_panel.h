#pragma once

#include <QDoubleSpinBox>
#include <QFrame>

#include "ui/previews/control_chooser.h"
#include "ui/previews/trial.h"
#include "ui/previews/trial_options.h"
#include "ui/state/studio.h"

namespace halftune {

// Tries the step in view, with all that decides the result in view too.
class TrialPanel final : public QFrame {
 public:
  TrialPanel(Studio& studio, std::function<void(const PreviewEvent&)> show_trial);

  void refresh();
  // Takes the preview's prompt, seed and control, unless the user has given their own.
  void show_step(std::int64_t step, const QString& prompt, std::int64_t seed, const fs::path& preview);

 private:
  bool writes() const { return studio_.run.log().medium == Medium::text; }
  void start_over();
  void submit();
  void suggest_system();
  void start_trial();
  void show_progress(const ProgressEvent& progress);
  void conclude(const FinishedEvent& finished, const PreviewEvent& result);

  Studio& studio_;
  std::function<void(const PreviewEvent&)> show_trial_;
  std::int64_t step_ = 0;
  bool wanted_ = false;  // the trial under way is of the run in view
  Trial trial_;

  QLineEdit* prompt_ = text_field("Prompt", "A prompt to try");
  QLineEdit* seed_ = text_field("Seed to try");
  QLineEdit* system_ = text_field("System message", "System message");
  TrialOptions* options_ = new TrialOptions(this, [this] { submit(); }, seed_, system_);
  ControlChooser* control_ = new ControlChooser;
  QDoubleSpinBox* strength_ = new QDoubleSpinBox;
  QWidget* strength_field_ = titled_field("Strength", strength_, 64);
  ElidedLabel* status_ = new ElidedLabel("small");
  QPushButton* try_ = button({}, {}, [this] { trial_.busy() ? trial_.stop() : start_trial(); });
};

}  // namespace halftune
