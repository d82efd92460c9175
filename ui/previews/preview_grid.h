#pragma once

#include <QResizeEvent>
#include <QStringList>
#include <QTableWidget>

#include "ui/common/thumbnails.h"
#include "ui/state/run_log.h"

namespace halftune {

// A row for each step that has previews or is saved, and a column for each prompt.
class PreviewGrid final : public QTableWidget {
 public:
  PreviewGrid();

  // The selection follows the newest step, unless the user has chosen an earlier one.
  // Returns whether the run had anything new.
  bool show_run(const RunLog& log);
  void forget();
  void go_to(std::int64_t step);

  // Empty where there is no preview.
  fs::path file_at(int row, int column) const;
  QString current_prompt() const { return prompts_.value(currentColumn()); }
  std::int64_t step_at(int row) const { return steps_.at(row); }

 private:
  void resizeEvent(QResizeEvent* event) override;
  void fit_cells();

  Thumbnails thumbnails_{400};
  QAbstractItemDelegate* image_cell_;
  QAbstractItemDelegate* answer_cell_;
  std::vector<std::int64_t> steps_;
  QStringList prompts_;
  Medium medium_ = Medium::images;
  int images_across_ = 1;  // in one preview
  std::size_t events_shown_ = 0;
};

// "Step 50", or "Before" for the previews of step 0.
QString step_title(std::int64_t step);

}  // namespace halftune
