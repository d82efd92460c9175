#include "ui/dataset/panel_splitter.h"

#include <QKeyEvent>

#include "ui/common/layout.h"

namespace halftune {

PanelSplitter::PanelSplitter(Preferences& preferences, const char* key, Qt::Orientation direction,
                             QWidget* first, QWidget* second, const QList<int>& usual_sizes)
    : QSplitter(direction) {
  addWidget(first);
  addWidget(second);
  setSizes(usual_sizes);
  restoreState(preferences.remembered(key).toByteArray());
  setChildrenCollapsible(false);
  setHandleWidth(gap);
  handle(1)->setAccessibleName(direction == Qt::Horizontal ? "Width of the panels" : "Height of the panels");
  handle(1)->setFocusPolicy(Qt::TabFocus);
  handle(1)->setAttribute(Qt::WA_Hover);
  handle(1)->installEventFilter(this);
  connect(this, &QSplitter::splitterMoved, this,
          [this, key, &preferences] { preferences.remember(key, saveState()); });
}

bool PanelSplitter::eventFilter(QObject* /*watched*/, QEvent* event) {
  if (event->type() != QEvent::KeyPress) return false;
  const int key = static_cast<QKeyEvent*>(event)->key();
  const bool back = key == Qt::Key_Left || key == Qt::Key_Up;
  if (!back && key != Qt::Key_Right && key != Qt::Key_Down) return false;
  moveSplitter(sizes().front() + (back ? -24 : 24), 1);
  return true;
}

}  // namespace halftune
