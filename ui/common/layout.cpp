#include "ui/common/layout.h"

#include <QApplication>
#include <memory>

namespace halftune {
namespace {

QBoxLayout* filled(QBoxLayout* box, std::initializer_list<Part> parts, int spacing) {
  box->setContentsMargins(0, 0, 0, 0);
  box->setSpacing(spacing);
  for (const Part& part : parts) {
    if (part.widget != nullptr) {
      box->addWidget(part.widget, part.stretch);
    } else if (part.layout != nullptr) {
      box->addLayout(part.layout, part.stretch);
    } else {
      box->addStretch(part.stretch);
    }
  }
  return box;
}

}  // namespace

QBoxLayout* row(std::initializer_list<Part> parts, int spacing) {
  return filled(new QHBoxLayout, parts, spacing);
}

QBoxLayout* column(std::initializer_list<Part> parts, int spacing) {
  return filled(new QVBoxLayout, parts, spacing);
}

QLayout* padded(QLayout* layout, int margin) {
  layout->setContentsMargins(margin, margin, margin, margin);
  return layout;
}

QWidget* holder(QLayout* layout) {
  auto* widget = new QWidget;
  widget->setLayout(layout);
  return widget;
}

QFrame* card(QLayout* layout, int margin) {
  auto* frame = new QFrame;
  frame->setProperty("look", "card");
  frame->setLayout(padded(layout, margin));
  return frame;
}

QScrollArea* scrolling(QLayout* layout) {
  auto* area = new QScrollArea;
  area->setWidget(holder(layout));
  area->setWidgetResizable(true);
  area->setFrameShape(QFrame::NoFrame);
  area->setFocusPolicy(Qt::NoFocus);
  area->widget()->setAutoFillBackground(false);
  // By itself, it follows the keyboard only from inside.
  QObject::connect(qApp, &QApplication::focusChanged, area, [area](QWidget* from, QWidget* to) {
    if (from != nullptr && area->isAncestorOf(to) && QApplication::mouseButtons() == Qt::NoButton)
      area->ensureWidgetVisible(to);
  });
  return area;
}

QWidget* with_width(QWidget* widget, int width) {
  widget->setFixedWidth(width);
  return widget;
}

void clear_layout(QLayout* layout) {
  while (const std::unique_ptr<QLayoutItem> item{layout->takeAt(0)}) {
    if (item->layout() != nullptr) clear_layout(item->layout());
    if (item->widget() == nullptr) continue;
    item->widget()->hide();
    item->widget()->deleteLater();
  }
}

}  // namespace halftune
