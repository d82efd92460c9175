#include "ui/queue/job_list.h"

#include <QPainter>
#include <QStyledItemDelegate>

#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int state_column = 2;
constexpr int progress_column = 3;
constexpr int varied_column = 5;

// Its text, with a bar below that is as full as its user role says.
class ProgressCell final : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyledItemDelegate::paint(painter, option, index);
    const QVariant share = index.data(Qt::UserRole);
    if (!share.isValid()) return;
    QRectF bar(option.rect.left() + 7, option.rect.bottom() - 4, option.rect.width() - 18, 3);
    painter->fillRect(bar, colours().border);
    bar.setWidth(bar.width() * share.toDouble());
    painter->fillRect(bar, colours().accent);
  }
};

QStringList job_cells(const QueuedJob& job, const std::map<std::int64_t, double>& left) {
  return {to_qt(job.name),
          project_title(job.project),
          capitalised(to_qt(name_of(job.status))),
          job.steps == 0 ? "–" : readable_count(job.step) + " of " + readable_count(job.steps),
          left.contains(job.id) ? readable_duration(left.at(job.id)) : "–",
          to_qt(join(job.overrides, ", "))};
}

bool shows_cells(const QTreeWidgetItem& item, const QStringList& cells) {
  for (int column = 0; column < cells.size(); ++column) {
    if (item.text(column) != cells[column]) return false;
  }
  return true;
}

}  // namespace

JobList::JobList() {
  set_up_table(this, "Jobs", {"Job", "Project", "State", "Progress", "Time left", "Varied"});
  headerItem()->setToolTip(progress_column + 1,
                           plain_tooltip("At the speed of its last steps. A job that has not begun goes by "
                                         "another of its sweep."));
  setItemDelegateForColumn(progress_column, new ProgressCell(this));
  for (int column = 0; const int width : {250, 100, 115, 125, 90}) setColumnWidth(column++, width);
}

std::int64_t JobList::selected_id() const {
  const QTreeWidgetItem* item = selectedItems().value(0);
  return item == nullptr ? 0 : item->data(0, Qt::UserRole).toLongLong();
}

void JobList::show_jobs(const std::vector<QueuedJob>& jobs, const std::map<std::int64_t, double>& left) {
  const std::int64_t chosen = selected_id();
  const QSignalBlocker quiet(this);
  QTreeWidgetItem* to_select = nullptr;
  while (topLevelItemCount() > std::ssize(jobs)) delete topLevelItem(topLevelItemCount() - 1);
  for (int row = 0; const QueuedJob& job : jobs) {
    QTreeWidgetItem* item = row < topLevelItemCount() ? topLevelItem(row) : new QTreeWidgetItem(this);
    ++row;
    item->setData(0, Qt::UserRole, qlonglong{job.id});
    if (job.id == chosen) to_select = item;
    const QStringList cells = job_cells(job, left);
    if (shows_cells(*item, cells)) continue;
    for (int column = 0; const QString& cell : cells) item->setText(column++, cell);
    item->setIcon(state_column, status_icon(name_of(job.status)));
    item->setToolTip(state_column, plain_tooltip(to_qt(job.error)));
    for (const int column : {0, varied_column}) item->setToolTip(column, plain_tooltip(cells[column]));
    const bool is_under_way = job.steps > 0 && job.status != JobStatus::completed;
    item->setData(
        progress_column, Qt::UserRole,
        is_under_way ? QVariant(static_cast<double>(job.step) / static_cast<double>(job.steps)) : QVariant());
  }
  if (to_select == nullptr) return clearSelection();
  if (!to_select->isSelected()) setCurrentItem(to_select);
}

}  // namespace halftune
