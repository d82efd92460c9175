#pragma once

#include <QRectF>

namespace halftune {

// The geometry of a crop that is being made, in the pixels of the turned image. Every result lies inside it.
struct CropBox {
  QSizeF image;
  double ratio = 0;  // of width to height; 0: any

  // Those that a point is within `reach` of.
  static Qt::Edges edges_near(const QRectF& box, QPointF point, double reach);

  QRectF moved(QRectF box, QPointF by) const;
  // Those edges go to the point, and the opposite ones stay.
  QRectF resized(const QRectF& box, Qt::Edges edges, QPointF to) const;
  // Around its middle, and into the ratio.
  QRectF scaled(const QRectF& box, double factor) const;
};

}  // namespace halftune
