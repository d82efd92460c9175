#pragma once

#include <QFrame>
#include <QListWidget>

#include "ui/common/preview_tile.h"
#include "ui/common/widgets.h"
#include "ui/history/compared_run.h"

namespace halftune {

// One run's newest previews, or the newest of one prompt for each of several runs.
class RunPreviews final : public QFrame {
 public:
  RunPreviews();
  void show_runs(const std::vector<ComparedRun>& runs);
  void forget_thumbnails() { tile_->forget(); }

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  void fill();
  void add_tile(const PreviewEvent* preview, const QString& caption);
  void fit_tiles();

  std::vector<std::pair<QString, std::vector<PreviewEvent>>> runs_;
  bool has_answers_ = false;
  ElidedLabel* heading_ = new ElidedLabel("strong");
  QComboBox* prompt_ = choice_field("Prompt to compare");
  QListWidget* tiles_ = new QListWidget;
  PreviewTile* tile_ = new PreviewTile(tiles_);
};

}  // namespace halftune
