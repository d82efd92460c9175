#pragma once

#include <QResizeEvent>
#include <QTableWidget>

#include "ui/common/preview_tile.h"
#include "ui/previews/result_table.h"

namespace halftune {

class PreviewGrid final : public QTableWidget {
 public:
  explicit PreviewGrid(const QString& name);

  // The selection stays with its step or, with `follows_newest`, goes on from the last row to a new one. No
  // signal tells of that.
  void show_table(ResultTable table, bool follows_newest);
  void label_rows(const RunLog& log, std::int64_t pick);
  void forget();
  // Returns whether it has that step.
  bool go_to(std::int64_t step);

  // Null while it is empty.
  const Result* current() const;
  // The results of the same column at the other steps.
  std::vector<Result> others() const;
  // The current image, or else the nearest above it, since a saved step may have no preview.
  fs::path nearest_image() const;

 private:
  void resizeEvent(QResizeEvent* event) override;
  void fit_cells();

  PreviewTile* tile_ = new PreviewTile(this);
  ResultTable table_;
};

}  // namespace halftune
