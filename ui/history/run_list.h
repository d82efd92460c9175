#pragma once

#include <QMenu>
#include <QTreeView>
#include <set>

#include "ui/common/preview_tile.h"
#include "ui/history/run_columns.h"

namespace halftune {

// Sorted by any column, with the runs that have no value there at the end.
class RunList final : public QTreeView {
 public:
  explicit RunList(std::function<void()> selected);

  // Keeps the selection, or else selects the first.
  void show_runs(std::vector<ListedRun> runs);
  void select_runs(const std::set<std::int64_t>& ids);
  void forget_thumbnails() { first_cell_->forget(); }

  // Oldest first, as a comparison reads.
  std::vector<std::int64_t> selected_ids() const;
  std::vector<StoredRun> selected_runs(std::size_t most) const;

  // The header cannot take the keyboard.
  void add_sorting_to(QMenu& menu);

 private:
  class Model;

  void selectionChanged(const QItemSelection& added, const QItemSelection& removed) override;
  void rearrange(std::optional<std::vector<ListedRun>> fresh);
  void restore(const std::set<std::int64_t>& ids, std::int64_t current, int nearest_row);
  std::vector<const ListedRun*> selection() const;

  std::function<void()> selected_;
  Model* runs_;
  ThumbnailCell* first_cell_ = new ThumbnailCell(this);
  bool is_restoring_ = false;
};

}  // namespace halftune
