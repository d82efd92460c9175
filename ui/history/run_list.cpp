#include "ui/history/run_list.h"

#include <QCollator>
#include <QHeaderView>
#include <QScrollBar>
#include <algorithm>
#include <numeric>
#include <ranges>

#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

QString run_cell(const RunColumn& column, const ListedRun& run) {
  const QVariant value = column.value(run);
  if (!value.isValid()) return "–";
  if (column.text != nullptr) return column.text(run);
  return value.typeId() == QMetaType::Double ? readable_number(value.toDouble()) : value.toString();
}

QString run_tip(int column, const ListedRun& run) {
  if (column == run_column("Run")) return run_cell(run_columns()[column], run);
  if (column == run_column("Project")) return readable_path(run.project.file);
  const bool has_best = column == run_column("Best validation") && run.outline.best;
  return has_best ? "At step " + readable_count(run.outline.best->step) : "";
}

}  // namespace

class RunList::Model final : public QAbstractTableModel {
 public:
  using QAbstractTableModel::QAbstractTableModel;

  const ListedRun& at(int row) const { return runs_[order_.at(row)]; }

  // Returns whether any row now holds another run.
  bool arrange(std::optional<std::vector<ListedRun>> fresh, int column, Qt::SortOrder direction) {
    const std::vector<ListedRun>& runs = fresh ? *fresh : runs_;
    std::vector<std::size_t> order = sorted(runs, run_columns()[column], direction);
    const bool moves = !std::ranges::equal(
        order, order_, [&](std::size_t next, std::size_t old) { return runs[next].id == runs_[old].id; });
    if (moves) beginResetModel();
    if (fresh) runs_ = std::move(*fresh);
    order_ = std::move(order);
    if (moves) endResetModel();
    return moves;
  }

  int rowCount(const QModelIndex& parent = {}) const override {
    return parent.isValid() ? 0 : static_cast<int>(order_.size());
  }
  int columnCount(const QModelIndex& /*parent*/ = {}) const override {
    return static_cast<int>(run_columns().size());
  }

  QVariant headerData(int column, Qt::Orientation /*orientation*/, int role) const override {
    if (role == Qt::DisplayRole) return run_columns()[column].title;
    return role == Qt::ToolTipRole ? QVariant(run_columns()[column].tip) : QVariant();
  }

  QVariant data(const QModelIndex& index, int role) const override {
    const ListedRun& run = at(index.row());
    const int column = index.column();
    if (role == Qt::DisplayRole) return run_cell(run_columns()[column], run);
    if (role == Qt::ToolTipRole) return plain_tooltip(run_tip(column, run));
    if (role == tile_image) return to_qt(run.outline.preview);
    if (role != Qt::DecorationRole) return {};
    if (column == 0)
      return themed_icon(run.medium == Medium::text ? "chat-left-text" : "image", &Colours::muted);
    return column == run_column("Outcome") ? QVariant(status_icon(name_of(run.status))) : QVariant();
  }

 private:
  static std::vector<std::size_t> sorted(const std::vector<ListedRun>& runs, const RunColumn& column,
                                         Qt::SortOrder direction) {
    std::vector<QVariant> values;
    values.reserve(runs.size());
    for (const ListedRun& run : runs) values.push_back(column.value(run));
    // So that rank_8 comes before rank_16, even where the locale is C.
    QCollator words{QLocale(QLocale::English)};
    words.setNumericMode(true);
    const auto precedes = [&](std::size_t one, std::size_t other) {
      const QVariant &first = values[one], &second = values[other];
      const double lead = first.typeId() == QMetaType::QString
                              ? words.compare(first.toString(), second.toString())
                              : first.toDouble() - second.toDouble();
      return lead == 0 ? runs[one].id < runs[other].id : lead < 0;
    };
    std::vector<std::size_t> order(runs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](std::size_t one, std::size_t other) {
      if (values[one].isValid() != values[other].isValid()) return values[one].isValid();
      return direction == Qt::AscendingOrder ? precedes(one, other) : precedes(other, one);
    });
    return order;
  }

  std::vector<ListedRun> runs_;
  std::vector<std::size_t> order_;
};

RunList::RunList(std::function<void()> selected) : selected_(std::move(selected)), runs_(new Model(this)) {
  // That reports a selection, and the page is not built yet.
  is_restoring_ = true;
  setModel(runs_);
  is_restoring_ = false;
  set_up_table(this, "Runs");
  setItemDelegateForColumn(0, first_cell_);
  setSelectionMode(ExtendedSelection);
  for (int column = 0; const RunColumn& one : run_columns()) setColumnWidth(column++, one.width);
  header()->setSectionsClickable(true);
  header()->setSortIndicatorShown(true);
  header()->setSortIndicator(run_column("Started"), Qt::DescendingOrder);
  connect(header(), &QHeaderView::sortIndicatorChanged, this, [this] {
    rearrange(std::nullopt);
    scrollToTop();
  });
}

void RunList::show_runs(std::vector<ListedRun> runs) {
  const bool has_likeness =
      std::ranges::any_of(runs, [](const ListedRun& run) { return run.likeness.has_value(); });
  rearrange(std::move(runs));
  setColumnHidden(run_column("Likeness"), !has_likeness);
}

void RunList::rearrange(std::optional<std::vector<ListedRun>> fresh) {
  const std::vector<std::int64_t> chosen = selected_ids();
  const int row = currentIndex().row();
  const std::int64_t current = row < 0 ? 0 : runs_->at(row).id;
  const int scrolled = verticalScrollBar()->value();
  if (runs_->arrange(std::move(fresh), header()->sortIndicatorSection(), header()->sortIndicatorOrder())) {
    restore({chosen.begin(), chosen.end()}, current, std::max(0, row));
    verticalScrollBar()->setValue(scrolled);
  }
  viewport()->update();
}

void RunList::select_runs(const std::set<std::int64_t>& ids) {
  restore(ids, ids.empty() ? 0 : *ids.rbegin(), 0);
  scrollTo(currentIndex(), PositionAtTop);
}

// With none of them left, the run in the nearest row is selected.
void RunList::restore(const std::set<std::int64_t>& ids, std::int64_t current, int nearest_row) {
  if (runs_->rowCount() == 0) return;
  QItemSelection rows;
  int current_row = -1;
  for (int row = 0, first = 0; row < runs_->rowCount(); ++row) {
    if (runs_->at(row).id == current) current_row = row;
    if (!ids.contains(runs_->at(row).id)) {
      first = row + 1;
    } else if (row + 1 == runs_->rowCount() || !ids.contains(runs_->at(row + 1).id)) {
      rows.select(runs_->index(first, 0), runs_->index(row, runs_->columnCount() - 1));
    }
  }
  if (rows.isEmpty()) {
    current_row = std::min(nearest_row, runs_->rowCount() - 1);
    rows.select(runs_->index(current_row, 0), runs_->index(current_row, runs_->columnCount() - 1));
  }
  is_restoring_ = true;
  selectionModel()->select(rows, QItemSelectionModel::ClearAndSelect);
  selectionModel()->setCurrentIndex(runs_->index(current_row < 0 ? rows.front().top() : current_row, 0),
                                    QItemSelectionModel::NoUpdate);
  is_restoring_ = false;
}

void RunList::selectionChanged(const QItemSelection& added, const QItemSelection& removed) {
  QTreeView::selectionChanged(added, removed);
  if (!is_restoring_) selected_();
}

std::vector<const ListedRun*> RunList::selection() const {
  std::vector<const ListedRun*> chosen;
  for (const QItemSelectionRange& range : selectionModel()->selection()) {
    for (int row = range.top(); range.left() == 0 && row <= range.bottom(); ++row)
      chosen.push_back(&runs_->at(row));
  }
  std::ranges::sort(chosen, {}, &ListedRun::id);
  chosen.erase(std::ranges::unique(chosen).begin(), chosen.end());
  return chosen;
}

std::vector<std::int64_t> RunList::selected_ids() const {
  std::vector<std::int64_t> ids;
  for (const ListedRun* run : selection()) ids.push_back(run->id);
  return ids;
}

std::vector<StoredRun> RunList::selected_runs(std::size_t most) const {
  std::vector<StoredRun> runs;
  for (const ListedRun* run : selection()) {
    if (runs.size() < most) runs.push_back(*run);
  }
  return runs;
}

void RunList::add_sorting_to(QMenu& menu) {
  QMenu* sorting = menu.addMenu("Sort by");
  for (int column = 0; column < runs_->columnCount(); ++column) {
    if (isColumnHidden(column)) continue;
    const bool is_present = column == header()->sortIndicatorSection();
    const bool reverses = is_present && header()->sortIndicatorOrder() == Qt::AscendingOrder;
    QAction* action = sorting->addAction(run_columns()[column].title, this, [this, column, reverses] {
      header()->setSortIndicator(column, reverses ? Qt::DescendingOrder : Qt::AscendingOrder);
    });
    action->setCheckable(true);
    action->setChecked(is_present);
  }
}

}  // namespace halftune
