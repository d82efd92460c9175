#include "ui/common/context_menu.h"

#include <QAbstractItemView>
#include <QApplication>
#include <QClipboard>
#include <QContextMenuEvent>
#include <QKeyEvent>

namespace halftune {
namespace {

class MenuFilter final : public QObject {
 public:
  MenuFilter(QWidget* widget, std::function<void(QMenu&)> fill)
      : QObject(widget),
        widget_(widget),
        view_(qobject_cast<QAbstractItemView*>(widget)),
        fill_(std::move(fill)) {
    widget->installEventFilter(this);
    if (auto* area = qobject_cast<QAbstractScrollArea*>(widget)) area->viewport()->installEventFilter(this);
  }

 private:
  bool eventFilter(QObject* /*watched*/, QEvent* event) override {
    if (event->type() == QEvent::KeyPress) {
      // Qt knows only the Menu key, which many keyboards lack.
      return static_cast<QKeyEvent*>(event)->keyCombination() == (Qt::ShiftModifier | Qt::Key_F10) &&
             open_at_focus();
    }
    if (event->type() != QEvent::ContextMenu) return false;
    const auto* request = static_cast<QContextMenuEvent*>(event);
    if (request->reason() != QContextMenuEvent::Mouse) return open_at_focus();
    const QPoint place = request->globalPos();
    return (view_ == nullptr || select(view_->indexAt(view_->viewport()->mapFromGlobal(place)))) &&
           open(place);
  }

  bool open_at_focus() {
    if (view_ == nullptr) return open(widget_->mapToGlobal(widget_->rect().center()));
    if (!select(view_->currentIndex())) return false;
    view_->scrollTo(view_->currentIndex());
    return open(view_->viewport()->mapToGlobal(view_->visualRect(view_->currentIndex()).center()));
  }

  // A row within the selection leaves the selection as it is.
  bool select(const QModelIndex& index) {
    if (!index.isValid()) return false;
    QItemSelectionModel* selection = view_->selectionModel();
    QItemSelectionModel::SelectionFlags change = QItemSelectionModel::NoUpdate;
    if (!selection->isSelected(index) && view_->selectionMode() != QAbstractItemView::NoSelection) {
      change = QItemSelectionModel::ClearAndSelect;
      change.setFlag(QItemSelectionModel::Rows, view_->selectionBehavior() == QAbstractItemView::SelectRows);
    }
    selection->setCurrentIndex(index, change);
    return true;
  }

  bool open(QPoint place) {
    auto menu = std::make_unique<QMenu>(widget_);
    fill_(*menu);
    if (menu->isEmpty()) return false;
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu.release()->popup(place);
    return true;
  }

  QWidget* widget_;
  QAbstractItemView* view_;  // null for any other widget
  std::function<void(QMenu&)> fill_;
};

}  // namespace

void add_context_menu(QWidget* widget, std::function<void(QMenu&)> fill) {
  new MenuFilter(widget, std::move(fill));
}

void copy_to_clipboard(const QString& text) { QApplication::clipboard()->setText(text); }

}  // namespace halftune
