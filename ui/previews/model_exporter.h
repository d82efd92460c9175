#pragma once

#include <QProgressBar>
#include <QTimer>

#include "run/worker.h"
#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// Merges a saved step into its model. For a GGUF file, it then shows the command for Ollama.
class ModelExporter final : public QWidget {
 public:
  explicit ModelExporter(Studio& studio);

  void show_step(std::int64_t step);
  // In the form that the model's own kind usually has.
  void offer_merge(double strength);

 private:
  struct Wanted {
    Project project;
    Medium medium = Medium::text;
    std::int64_t step = 0;
    double strength = 1;
    std::string extension;
  };

  static FinishedEvent merge(const Engine& engine, Wanted wanted, const fs::path& out, Channel& channel);
  Wanted step_in_view(double strength, const std::string& extension) const;
  void choose_file(const Wanted& wanted);
  void start(const Wanted& wanted, const fs::path& out);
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
