#include "ui/dataset/control_view.h"

#include "data/edges.h"

namespace halftune {

ControlView::ControlView() { setAccessibleName("Control picture"); }

void ControlView::show_control(const ControlSource& source) {
  if (std::exchange(source_, source) == source) return;
  reader_.cancel();
  take({});
  if (source.file.empty()) return;
  reader_.append(
      [source] {
        const Image image = load_picture(source.file, source.bucket);
        return to_qt(source.canny ? canny_edges(image, source.canny->first, source.canny->second) : image);
      },
      [this](QImage image) { take(QPixmap::fromImage(std::move(image))); },
      // The check says what is wrong with the file.
      [](const QString&) {});
}

void ControlView::take(QPixmap picture) {
  picture_ = std::move(picture);
  update();
}

void ControlView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  if (picture_.isNull()) {
    draw_picture(painter, picture_, rect());
    return;
  }
  // A painter only samples, and would lose thin edges on the way down.
  const QRectF place = fitted(picture_.size(), rect());
  draw_picture(painter,
               picture_.scaled((place.size() * devicePixelRatio()).toSize(), Qt::KeepAspectRatio,
                               Qt::SmoothTransformation),
               place);
}

}  // namespace halftune
