#pragma once

#include <QCache>
#include <QImage>
#include <QPainter>
#include <QPixmap>
#include <QRectF>
#include <QTimer>
#include <deque>

#include "base/files.h"
#include "data/images/image.h"
#include "ui/common/background.h"

namespace halftune {

QImage to_qt(const Image& image);

struct Thumbnail {
  QPixmap pixmap;
  QString problem;  // why there is none
};

// Decodes the images that are being painted, and no others. Connect `loaded` to a repaint.
class Thumbnails final : public QObject {
  Q_OBJECT

 public:
  explicit Thumbnails(int longest_side);

  // Empty until it has loaded.
  Thumbnail find(const fs::path& path);
  void forget_all();

 Q_SIGNALS:
  void loaded();

 private:
  void load_next();
  void keep(const fs::path& path, Thumbnail thumbnail);

  int longest_side_;
  QCache<QString, Thumbnail> cache_;
  std::deque<fs::path> wanted_;
  QTimer announcement_;
  Background decoder_;
};

// As large as fits, in the middle.
QRectF fitted(QSizeF image, const QRectF& area);

// Fitted, or a blank tile while there is no image. Returns where.
QRectF draw_image(QPainter& painter, const QPixmap& image, const QRectF& area);

}  // namespace halftune
