#pragma once

#include <QDoubleSpinBox>
#include <QFrame>

#include "ui/previews/control_chooser.h"
#include "ui/previews/trial_chat.h"
#include "ui/previews/trial_options.h"
#include "ui/previews/try_shelf.h"

namespace halftune {

// Tries the step in view, with all that decides the result in view too.
class TrialPanel final : public QFrame {
 public:
  struct Page {
    std::function<void(const KeptTry&)> show_try;
    // `reveals` is false while a reply grows, which the user may have turned away from.
    std::function<void(const std::vector<PreviewEvent>& turns, bool reveals)> show_chat;
    std::function<void()> state_changed;
  };

  TrialPanel(Studio& studio, TryShelf& shelf, Page page);

  void refresh();
  // Takes the preview's prompt, seed and control, unless the user has given their own.
  void show_step(std::int64_t step, const QString& prompt, std::int64_t seed, const fs::path& preview);
  void adopt(const KeptTry& tried);

  // With the prompt, the seed and the options that are in view.
  void generate_grid(const GridAxes& axes);
  bool is_generating() const { return trial_.busy(); }
  // Not while a run takes steps: a second copy of the model may not fit beside it.
  bool has_the_machine() const;
  void stop();

 private:
  bool writes() const { return studio_.run.log().medium == Medium::text; }
  bool busy() const { return trial_.busy() || chat_.busy(); }
  void hideEvent(QHideEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void start_over();
  void submit();
  void suggest_system();
  // Unset if something must be given or mended first, which it has asked for.
  std::optional<TrialRequest> read_request();
  void start_trial();
  void generate(const TrialRequest& request, TryKind kind, const GridAxes& axes);
  void ask_model(const TrialRequest& request);
  void show_progress(const ProgressEvent& progress);
  void conclude(const FinishedEvent& finished);
  void report_failure(const QString& error);
  void conclude_turn(const QString& error);
  void begin_new_chat();
  void spare_memory();

  Studio& studio_;
  TryShelf& shelf_;
  Page page_;
  std::function<void()> again_;  // asks for the latest try once more
  std::int64_t step_ = 0;
  bool wanted_ = false;  // the trial under way is of the run in view
  Trial trial_;
  TrialChat chat_;
  KeptTry asked_;    // the chat as of its latest question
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
