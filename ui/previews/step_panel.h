#pragma once

#include <QDoubleSpinBox>
#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/previews/picture_viewer.h"
#include "ui/previews/step_exporter.h"
#include "ui/previews/trial.h"

namespace halftune {

// What can be done with a saved step: try it, export it, hand it to ComfyUI.
class StepPanel final : public QFrame {
 public:
  StepPanel(Studio& studio, std::function<void(const TitledPicture&)> show_trial);

  void refresh();
  // Takes the nearest saved step, and the prompt and seed unless the user has typed their own.
  void suggest(std::int64_t wanted, const QString& prompt, std::int64_t seed);

 private:
  std::int64_t step() const { return steps_->currentData().toLongLong(); }
  void draw();
  void show_progress(const ProgressEvent& progress);
  void conclude(const FinishedEvent& finished);

  Studio& studio_;
  std::function<void(const TitledPicture&)> show_trial_;
  StepExporter exporter_;
  Trial trial_;
  QComboBox* steps_ = choice_field("Saved step");
  QLineEdit* prompt_ = text_field("Prompt", "A prompt to try");
  QLineEdit* seed_ = text_field("Seed to try");
  QDoubleSpinBox* strength_ = new QDoubleSpinBox;
  ElidedLabel* status_ = new ElidedLabel("small");
  QPushButton* draw_ = button("Draw", "brush", [this] { trial_.busy() ? trial_.stop() : draw(); });
  QPushButton* export_ = primary_button("Export…", "box-arrow-up", [this] { exporter_.export_step(step()); });
  QPushButton* comfy_ = button("Copy to ComfyUI", {}, [this] { exporter_.copy_to_comfy(step()); });
};

}  // namespace halftune
