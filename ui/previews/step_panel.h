#pragma once

#include <QDoubleSpinBox>
#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/previews/control_chooser.h"
#include "ui/previews/step_exporter.h"
#include "ui/previews/trial.h"

namespace halftune {

// What can be done with a saved step: try it, export it, hand it to ComfyUI.
class StepPanel final : public QFrame {
 public:
  StepPanel(Studio& studio, std::function<void(const PreviewEvent&)> show_trial);

  void refresh();
  // Takes the nearest saved step, and the preview's prompt, seed and control unless the user has given their
  // own.
  void suggest(std::int64_t wanted, const QString& prompt, std::int64_t seed, const fs::path& preview);

 private:
  std::int64_t step() const { return steps_->currentData().toLongLong(); }
  bool writes() const { return studio_.run.log().medium == Medium::text; }
  void export_as(ExportFormat format) { exporter_.export_step(step(), format); }
  void start_trial();
  void show_progress(const ProgressEvent& progress);
  void conclude(const FinishedEvent& finished, const PreviewEvent& result);

  Studio& studio_;
  std::function<void(const PreviewEvent&)> show_trial_;
  StepExporter exporter_;
  Trial trial_;
  QComboBox* steps_ = choice_field("Saved step");
  QLineEdit* prompt_ = text_field("Prompt", "A prompt to try");
  QLineEdit* seed_ = text_field("Seed to try");
  ControlChooser* control_ = new ControlChooser;
  QLabel* strength_title_ = label("Strength", "muted");
  QDoubleSpinBox* strength_ = new QDoubleSpinBox;
  ElidedLabel* status_ = new ElidedLabel("small");
  QPushButton* try_ = button({}, {}, [this] { trial_.busy() ? trial_.stop() : start_trial(); });
  QPushButton* export_ = primary_button({}, "box-arrow-up", [this] {
    export_as(writes() ? ExportFormat::peft : studio_.run.log().output().format);
  });
  QPushButton* gguf_ = button("Export GGUF…", {}, [this] { export_as(ExportFormat::gguf); });
  QPushButton* comfy_ = button("Copy to ComfyUI", {}, [this] { exporter_.copy_to_comfy(step()); });
};

}  // namespace halftune
