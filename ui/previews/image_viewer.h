#pragma once

#include <QAbstractSlider>
#include <QMouseEvent>
#include <QPaintEvent>

#include "ui/common/thumbnails.h"

namespace halftune {

struct TitledImage {
  fs::path path;
  QString title;
};

// One image, or two with a divider between them that the mouse and the arrow keys move.
class ImageViewer final : public QAbstractSlider {
 public:
  ImageViewer();

  // `before` may be empty.
  void show_images(TitledImage after, TitledImage before = {});
  // Unless the noun is empty, the left half of each image is that, which the divider leaves alone.
  void expect_source(const QString& noun) { source_title_ = noun.left(1).toUpper() + noun.mid(1); }
  void forget() { images_.forget_all(); }

  // In a window of its own, pixel for pixel unless it is tiny.
  void open_full_size();

 private:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override { mouseMoveEvent(event); }
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void paint_divider(QPainter& painter, double x) const;

  Thumbnails images_{4096};
  TitledImage after_;
  TitledImage before_;
  QString source_title_;
  QRectF place_;  // of what is compared
};

}  // namespace halftune
