#include "ui/common/thumbnails.h"

#include <algorithm>

#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

constexpr qsizetype cache_bytes = qsizetype{128} << 20;

QImage shrunk_image(const fs::path& path, int longest_side) {
  const Size whole = image_size(path);
  QSize size(static_cast<int>(whole.width), static_cast<int>(whole.height));
  size = size.scaled(size.boundedTo({longest_side, longest_side}), Qt::KeepAspectRatio).expandedTo({1, 1});
  return to_qt(load_image(path, {size.width(), size.height()}));
}

}  // namespace

QImage to_qt(const Image& image) {
  return QImage(image.rgb.data(), static_cast<int>(image.size.width), static_cast<int>(image.size.height),
                3 * image.size.width, QImage::Format_RGB888)
      .convertToFormat(QImage::Format_RGB32);
}

Thumbnails::Thumbnails(int longest_side) : longest_side_(longest_side), cache_(cache_bytes) {
  announcement_.setSingleShot(true);
  announcement_.setInterval(60);
  connect(&announcement_, &QTimer::timeout, this, [this] {
    // The repaint asks again for those that are still in view.
    wanted_.clear();
    Q_EMIT loaded();
  });
}

Thumbnail Thumbnails::find(const fs::path& path) {
  if (path.empty()) return {};
  if (const Thumbnail* known = cache_[to_qt(path)]) return *known;
  if (std::ranges::find(wanted_, path) == wanted_.end()) wanted_.push_back(path);
  if (!decoder_.busy()) load_next();
  return {};
}

void Thumbnails::forget_all() {
  decoder_.cancel();
  cache_.clear();
  announcement_.start();
}

void Thumbnails::load_next() {
  if (wanted_.empty()) return;
  const fs::path path = wanted_.front();
  decoder_.append([path, side = longest_side_] { return shrunk_image(path, side); },
                  [this, path](QImage image) { keep(path, {QPixmap::fromImage(std::move(image)), {}}); },
                  [this, path](const QString& problem) { keep(path, {{}, problem}); });
}

void Thumbnails::keep(const fs::path& path, Thumbnail thumbnail) {
  const qsizetype bytes = qsizetype{4} * thumbnail.pixmap.width() * thumbnail.pixmap.height();
  cache_.insert(to_qt(path), new Thumbnail(std::move(thumbnail)), bytes + 1024);
  std::erase(wanted_, path);
  if (!announcement_.isActive()) announcement_.start();
  load_next();
}

QRectF fitted(QSizeF image, const QRectF& area) {
  QRectF place({}, image.scaled(area.size(), Qt::KeepAspectRatio));
  place.moveCenter(area.center());
  return place.toRect();
}

QRectF draw_image(QPainter& painter, const QPixmap& image, const QRectF& area) {
  const QRectF place = fitted(image.isNull() ? QSize(1, 1) : image.size(), area);
  painter.setRenderHint(QPainter::SmoothPixmapTransform);
  image.isNull() ? painter.fillRect(place, colours().hover) : painter.drawPixmap(place, image, image.rect());
  return place;
}

}  // namespace halftune
