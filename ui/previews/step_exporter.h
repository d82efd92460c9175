#pragma once

#include "run/engine.h"
#include "ui/state/studio.h"

namespace halftune {

// Writes a saved step of the shown run where the user wants it, and posts a notice either way.
class StepExporter {
 public:
  StepExporter(Studio& studio, QWidget* parent) : studio_(studio), parent_(parent) {}

  void export_step(Project project, std::int64_t step, ExportFormat format);
  // Asks for ComfyUI's folder the first time, and never replaces a file there.
  void copy_to_comfy(std::int64_t step);

 private:
  void choose_comfy_folder(const ExportRequest& request);
  void copy_into(const ExportRequest& request, const fs::path& folder);
  void announce(const QString& text, const fs::path& file, std::vector<Choice> more = {});

  Studio& studio_;
  QWidget* parent_;
  Background writer_;
};

}  // namespace halftune
