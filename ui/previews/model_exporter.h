#pragma once

#include <QProgressBar>
#include <QTimer>

#include "run/worker.h"
#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// Merges a saved step into its language model as one GGUF file, and then shows the command for Ollama.
class ModelExporter final : public QWidget {
 public:
  explicit ModelExporter(Studio& studio);

  void show_step(std::int64_t step);

 private:
  void choose_file(const Project& project, std::int64_t step);
  void start(const Project& project, std::int64_t step, const fs::path& out);
  void take_events();
  void conclude(const FinishedEvent& finished);
  void refresh();

  Studio& studio_;
  std::int64_t step_ = 0;
  fs::path out_;
  QStringList warnings_;
  std::function<void()> try_again_;
  QProgressBar* progress_ = new QProgressBar;
  QLineEdit* command_ = text_field("Ollama command");
  QPushButton* copy_ = nullptr;
  QPushButton* export_ = nullptr;
  QTimer poll_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace halftune
