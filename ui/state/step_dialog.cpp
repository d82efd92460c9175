#include "ui/state/step_dialog.h"

#include <QDialog>

#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

QStringList reasons_to_keep(const StepOffer& offer, std::int64_t step) {
  QStringList reasons;
  if (step == offer.files.pick) reasons << "your pick";
  if (step == offer.run.suggested_step) reasons << "suggested";
  if (step == offer.best_step) reasons << "best validation loss";
  if (step == offer.files.steps.rbegin()->first)
    reasons << (step == step_to_resume_from(offer.run, offer.files) ? "needed to resume" : "the last");
  return reasons;
}

class StepDialog final : public QDialog {
 public:
  StepDialog(QWidget* parent, const StepOffer& offer, std::int64_t only)
      : QDialog(parent), files_(offer.files) {
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle("Delete checkpoints");
    for (const auto& [step, set] : files_.steps) {
      const QStringList reasons = reasons_to_keep(offer, step);
      auto* item =
          new QTreeWidgetItem(list_, {"Step " + readable_count(step), to_qt(readable_bytes(set.bytes)),
                                      capitalised(reasons.join(", "))});
      item->setData(0, Qt::UserRole, qlonglong{step});
      item->setDisabled(step == step_to_resume_from(offer.run, files_));
      const bool ticked = !item->isDisabled() && (only == 0 ? reasons.isEmpty() : step == only);
      item->setCheckState(0, ticked ? Qt::Checked : Qt::Unchecked);
      if (list_->currentItem() == nullptr || step == only) list_->setCurrentItem(item);
    }
    list_->setColumnWidth(0, 130);
    QPushButton* cancel = primary_button("Cancel", {}, [this] { reject(); });
    cancel->setDefault(true);
    delete_->setAccessibleName("Delete the ticked checkpoints");
    setLayout(padded(
        column({paragraph("Delete checkpoints of " + to_qt(offer.run.name()) + '?', "heading"),
                paragraph("Each goes with its export, and cannot be brought back. The previews and the "
                          "finished export stay.",
                          "muted"),
                {list_, 1},
                row({free_space, cancel, delete_})},
               large_gap),
        page_margin));
    resize(520, 420);
    connect(list_, &QTreeWidget::itemChanged, this, &StepDialog::show_total);
    show_total();
    list_->setFocus();
  }

  std::vector<std::int64_t> ticked() const {
    std::vector<std::int64_t> steps;
    for (int row = 0; row < list_->topLevelItemCount(); ++row) {
      const QTreeWidgetItem* item = list_->topLevelItem(row);
      if (item->checkState(0) == Qt::Checked) steps.push_back(item->data(0, Qt::UserRole).toLongLong());
    }
    return steps;
  }

 private:
  void show_total() {
    const std::vector<std::int64_t> steps = ticked();
    std::int64_t bytes = 0;
    for (const std::int64_t step : steps) bytes += files_.steps.at(step).bytes;
    delete_->setEnabled(!steps.empty());
    delete_->setText(steps.empty() ? "Delete"
                                   : "Delete " + counted(std::ssize(steps), "checkpoint") + ", " +
                                         to_qt(readable_bytes(bytes)));
  }

  RunFiles files_;
  QTreeWidget* list_ = table_view("Checkpoints", {"Checkpoint", "Size", "Worth keeping"});
  QPushButton* delete_ = button({}, "trash", [this] { accept(); });
};

}  // namespace

void choose_steps_to_delete(QWidget* parent, const StepOffer& offer, std::int64_t step,
                            const std::function<void(const std::vector<std::int64_t>&)>& chosen) {
  auto* dialog = new StepDialog(parent, offer, step);
  QObject::connect(dialog, &QDialog::accepted, parent, [dialog, chosen] { chosen(dialog->ticked()); });
  dialog->open();
}

}  // namespace halftune
