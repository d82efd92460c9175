#include "ui/dataset/panel_splitter.h"

#include <QKeyEvent>
#include <QPainter>

#include "ui/common/layout.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

// Shows itself only under the pointer or the keyboard, which also moves it.
class PanelHandle final : public QSplitterHandle {
 public:
  PanelHandle(Qt::Orientation direction, QSplitter* splitter) : QSplitterHandle(direction, splitter) {
    setAccessibleName(direction == Qt::Horizontal ? "Width of the panels" : "Height of the panels");
    setFocusPolicy(Qt::TabFocus);
    setAttribute(Qt::WA_Hover);
  }

 private:
  void paintEvent(QPaintEvent* /*event*/) override {
    if (hasFocus() || underMouse()) QPainter(this).fillRect(rect().adjusted(2, 2, -2, -2), colours().accent);
  }

  void keyPressEvent(QKeyEvent* event) override {
    const bool back = event->key() == Qt::Key_Left || event->key() == Qt::Key_Up;
    if (!back && event->key() != Qt::Key_Right && event->key() != Qt::Key_Down) return event->ignore();
    moveSplitter(splitter()->sizes().front() + (back ? -24 : 24));
  }
};

}  // namespace

PanelSplitter::PanelSplitter(Preferences& preferences, const char* key, Qt::Orientation direction,
                             QWidget* first, QWidget* second, const QList<int>& usual_sizes)
    : QSplitter(direction) {
  addWidget(first);
  addWidget(second);
  setSizes(usual_sizes);
  restoreState(preferences.remembered(key).toByteArray());
  setChildrenCollapsible(false);
  setHandleWidth(gap);
  connect(this, &QSplitter::splitterMoved, this,
          [this, key, &preferences] { preferences.remember(key, saveState()); });
}

QSplitterHandle* PanelSplitter::createHandle() { return new PanelHandle(orientation(), this); }

}  // namespace halftune
