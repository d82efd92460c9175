#pragma once

#include <QDoubleSpinBox>
#include <QFrame>

#include "ui/previews/control_chooser.h"
#include "ui/previews/trial_chat.h"
#include "ui/previews/trial_options.h"
#include "ui/state/studio.h"

namespace halftune {

// Tries the step in view, with all that decides the result in view too.
class TrialPanel final : public QFrame {
 public:
  // `reveals` is false while a reply grows, which the user may have turned away from.
  using ShowChat = std::function<void(const std::vector<PreviewEvent>& turns, bool reveals)>;

  TrialPanel(Studio& studio, std::function<void(const PreviewEvent&)> show_image, ShowChat show_chat);

  void refresh();
  // Takes the preview's prompt, seed and control, unless the user has given their own.
  void show_step(std::int64_t step, const QString& prompt, std::int64_t seed, const fs::path& preview);

 private:
  bool writes() const { return studio_.run.log().medium == Medium::text; }
  bool busy() const { return trial_.busy() || chat_.busy(); }
  void hideEvent(QHideEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void start_over();
  void stop();
  void submit();
  void suggest_system();
  void start_trial();
  void show_progress(const ProgressEvent& progress);
  void conclude(const FinishedEvent& finished, const PreviewEvent& result);
  void report_failure(const QString& error);
  void conclude_turn(const QString& error);
  void begin_new_chat();
  void spare_memory();

  Studio& studio_;
  std::function<void(const PreviewEvent&)> show_image_;
  ShowChat show_chat_;
  std::int64_t step_ = 0;
  bool wanted_ = false;  // the trial under way is of the run in view
  Trial trial_;
  TrialChat chat_;
  QString message_;  // the latest, as it was typed

  QLineEdit* prompt_ = text_field("Prompt", "A prompt to try");
  QLineEdit* seed_ = text_field("Seed to try");
  QLineEdit* system_ = text_field("System message", "System message");
  TrialOptions* options_ = new TrialOptions(this, [this] { submit(); }, seed_, system_);
  ControlChooser* control_ = new ControlChooser;
  QDoubleSpinBox* strength_ = new QDoubleSpinBox;
  QWidget* strength_field_ = titled_field("Strength", strength_, 64);
  ElidedLabel* status_ = new ElidedLabel("small");
  QPushButton* try_ = button({}, {}, [this] { busy() ? stop() : start_trial(); });
  QPushButton* new_chat_ = button("New chat", {}, [this] { begin_new_chat(); });
};

}  // namespace halftune
