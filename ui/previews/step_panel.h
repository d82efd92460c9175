#pragma once

#include "ui/common/widgets.h"
#include "ui/previews/model_exporter.h"
#include "ui/previews/step_exporter.h"

namespace halftune {

// Exports the step in view, or hands it to ComfyUI. Its list leads to the other saved steps.
class StepPanel final : public QWidget {
 public:
  StepPanel(Studio& studio, const std::function<void(std::int64_t step)>& go_to);

  void show_step(std::int64_t step);

 private:
  bool writes() const { return studio_.run.log().medium == Medium::text; }
  void export_as(ExportFormat format) { exporter_.export_step(studio_.run.log().project, step_, format); }

  Studio& studio_;
  StepExporter exporter_;
  std::int64_t step_ = 0;
  QComboBox* steps_ = choice_field("Saved step");
  ModelExporter* model_ = new ModelExporter(studio_);
  QPushButton* export_ =
      primary_button("Export…", "box-arrow-up", [this] { export_as(studio_.run.log().output().format); });
  QPushButton* peft_ = button("Export PEFT…", {}, [this] { export_as(ExportFormat::peft); });
  QPushButton* gguf_ = button("Export GGUF…", {}, [this] { export_as(ExportFormat::gguf); });
  QPushButton* comfy_ = button("Copy to ComfyUI", {}, [this] { exporter_.copy_to_comfy(step_); });
};

}  // namespace halftune
