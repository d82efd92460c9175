#pragma once

#include "ui/common/widgets.h"
#include "ui/previews/model_exporter.h"
#include "ui/previews/step_exporter.h"
#include "ui/previews/try_shelf.h"
#include "ui/state/run_deleter.h"

namespace halftune {

// Stars, exports or merges the step in view, or hands it to ComfyUI. Its list leads to the other saved steps.
class StepPanel final : public QWidget {
 public:
  StepPanel(Studio& studio, TryShelf& shelf, const std::function<void(std::int64_t step)>& go_to);

  // A merge starts from that strength.
  void show_step(std::int64_t step, double strength);
  void add_entries_to(QMenu& menu);

 private:
  bool writes() const { return studio_.run.log().medium == Medium::text; }
  void export_as(ExportFormat format) { exporter_.export_step(studio_.run.log().project, step_, format); }
  void list_steps();

  Studio& studio_;
  TryShelf& shelf_;
  StepExporter exporter_;
  RunDeleter deleter_;
  std::int64_t step_ = 0;
  double strength_ = 1;
  QComboBox* steps_ = choice_field("Saved step");
  ModelExporter* model_ = new ModelExporter(studio_);
  QPushButton* star_ =
      icon_button({}, "star", [this] { shelf_.set_pick(shelf_.pick() == step_ ? 0 : step_); });
  QPushButton* merge_ = button("Merge…", {}, [this] { model_->offer_merge(strength_); });
  QPushButton* export_ =
      primary_button("Export…", "box-arrow-up", [this] { export_as(studio_.run.log().output().format); });
  QPushButton* peft_ = button("Export PEFT…", {}, [this] { export_as(ExportFormat::peft); });
  QPushButton* gguf_ = button("Export GGUF…", {}, [this] { export_as(ExportFormat::gguf); });
  QPushButton* comfy_ = button("Copy to ComfyUI", {}, [this] { exporter_.copy_to_comfy(step_); });
};

}  // namespace halftune
