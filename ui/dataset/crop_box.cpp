#include "ui/dataset/crop_box.h"

#include <algorithm>
#include <cmath>

namespace halftune {
namespace {

constexpr QSizeF smallest_crop(16, 16);

QSizeF at_most(QSizeF size, QSizeF room) {
  return size.boundedTo(room) == size ? size : size.scaled(room, Qt::KeepAspectRatio);
}

}  // namespace

Qt::Edges CropBox::edges_near(const QRectF& box, QPointF point, double reach) {
  Qt::Edges edges;
  if (!box.adjusted(-reach, -reach, reach, reach).contains(point)) return edges;
  const bool is_left = point.x() < box.center().x();
  const bool is_high = point.y() < box.center().y();
  if (std::abs(point.x() - (is_left ? box.left() : box.right())) <= reach)
    edges |= is_left ? Qt::LeftEdge : Qt::RightEdge;
  if (std::abs(point.y() - (is_high ? box.top() : box.bottom())) <= reach)
    edges |= is_high ? Qt::TopEdge : Qt::BottomEdge;
  return edges;
}

QRectF CropBox::moved(QRectF box, QPointF by) const {
  box.setSize(box.size().boundedTo(image));
  box.moveTo(std::clamp(box.left() + by.x(), 0.0, image.width() - box.width()),
             std::clamp(box.top() + by.y(), 0.0, image.height() - box.height()));
  return box;
}

QRectF CropBox::resized(const QRectF& box, Qt::Edges edges, QPointF to) const {
  const bool across = edges.testAnyFlags(Qt::LeftEdge | Qt::RightEdge);
  const bool down = edges.testAnyFlags(Qt::TopEdge | Qt::BottomEdge);
  const QPointF anchor(edges.testFlag(Qt::LeftEdge) ? box.right() : box.left(),
                       edges.testFlag(Qt::TopEdge) ? box.bottom() : box.top());
  const QPointF span = to - anchor;
  QSizeF size = QSizeF(across ? std::abs(span.x()) : box.width(), down ? std::abs(span.y()) : box.height())
                    .expandedTo(smallest_crop);
  const QSizeF room = QSizeF(!across        ? image.width()
                             : span.x() < 0 ? anchor.x()
                                            : image.width() - anchor.x(),
                             !down          ? image.height()
                             : span.y() < 0 ? anchor.y()
                                            : image.height() - anchor.y())
                          .expandedTo(smallest_crop);
  if (ratio > 0) {
    const double width = std::max(across ? size.width() : 0, down ? size.height() * ratio : 0);
    size = at_most({width, width / ratio}, room);
  }
  QRectF result({}, size.boundedTo(room));
  result.moveCenter(box.center());
  if (across) result.moveLeft(anchor.x() - (span.x() < 0 ? result.width() : 0));
  if (down) result.moveTop(anchor.y() - (span.y() < 0 ? result.height() : 0));
  return moved(result, {});
}

QRectF CropBox::scaled(const QRectF& box, double factor) const {
  QSizeF size = (ratio > 0 ? QSizeF(ratio, 1).scaled(box.size(), Qt::KeepAspectRatio) : box.size()) * factor;
  if (size.expandedTo(smallest_crop) != size) size.scale(smallest_crop, Qt::KeepAspectRatioByExpanding);
  QRectF result({}, at_most(size, image));
  result.moveCenter(box.center());
  return moved(result, {});
}

}  // namespace halftune
