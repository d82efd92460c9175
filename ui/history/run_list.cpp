#include "ui/history/run_list.h"

#include <QDateTime>
#include <QItemSelectionModel>
#include <algorithm>
#include <set>

#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int status_column = 2;
constexpr int loss_column = 4;

QStringList run_cells(const StoredRun& run) {
  return {run_title(run),
          project_title(run.project.file),
          capitalised(to_qt(name_of(run.status))),
          run.steps == 0 ? "–" : readable_count(run.step) + " of " + readable_count(run.steps),
          run.loss ? readable_number(*run.loss) : "–",
          QDateTime::fromSecsSinceEpoch(run.started_at).toString("yyyy-MM-dd hh:mm"),
          to_qt(run.note).simplified()};
}

}  // namespace

RunList::RunList() {
  set_up_table(this, "Runs", {"Run", "Project", "Outcome", "Steps", "Loss, smoothed", "Started", "Note"});
  headerItem()->setToolTip(loss_column, "The mean of the last 50 steps, where the chart's curve ends");
  setSelectionMode(ExtendedSelection);
  for (int column = 0; const int width : {230, 150, 130, 130, 115, 140}) setColumnWidth(column++, width);
}

void RunList::show_runs(std::vector<StoredRun> runs) {
  std::set<std::int64_t> chosen;
  for (const StoredRun& run : selected_runs()) chosen.insert(run.id);
  const bool same_rows = std::ranges::equal(runs, runs_, {}, &StoredRun::id, &StoredRun::id);
  runs_ = std::move(runs);
  const QSignalBlocker quiet(this);
  if (!same_rows) clear();
  for (int row = 0; const StoredRun& run : runs_) {
    QTreeWidgetItem* item = same_rows ? topLevelItem(row++) : new QTreeWidgetItem(this);
    for (int column = 0; const QString& cell : run_cells(run)) item->setText(column++, cell);
    item->setIcon(status_column, status_icon(name_of(run.status)));
    item->setToolTip(1, plain_tooltip(readable_path(run.project.file)));
    item->setSelected(chosen.contains(run.id));
  }
  if (selectedItems().isEmpty() && !runs_.empty())
    setCurrentItem(topLevelItem(0), 0, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

// Oldest first, as a comparison reads.
std::vector<StoredRun> RunList::selected_runs() const {
  std::vector<StoredRun> selected;
  for (int row = topLevelItemCount() - 1; row >= 0; --row) {
    if (topLevelItem(row)->isSelected()) selected.push_back(runs_.at(row));
  }
  return selected;
}

QString run_title(const StoredRun& run) { return to_qt(concat(run.name(), " (#", run.id, ")")); }

}  // namespace halftune
