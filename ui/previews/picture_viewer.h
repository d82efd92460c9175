#pragma once

#include <QAbstractSlider>
#include <QMouseEvent>
#include <QPaintEvent>

#include "ui/common/thumbnails.h"

namespace halftune {

struct TitledPicture {
  fs::path path;
  QString title;
};

// One picture, or two with a divider between them that the mouse and the arrow keys move.
class PictureViewer final : public QAbstractSlider {
 public:
  PictureViewer();

  // `before` may be empty.
  void show_pictures(TitledPicture after, TitledPicture before = {});
  // The left half of each picture is then a control, which the divider leaves alone.
  void expect_controls(bool expected) { has_controls_ = expected; }
  void forget() { pictures_.forget_all(); }

  // In a window of its own, pixel for pixel unless it is tiny.
  void open_full_size();

 private:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override { mouseMoveEvent(event); }
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void paint_divider(QPainter& painter, double x) const;

  Thumbnails pictures_{4096};
  TitledPicture after_;
  TitledPicture before_;
  bool has_controls_ = false;
  QRectF place_;  // of what is compared
};

}  // namespace halftune
